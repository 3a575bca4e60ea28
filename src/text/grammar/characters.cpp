#include "text/grammar/characters.h"

#include <algorithm>

#include "base/utf8.h"

namespace ridge::grammar {
namespace {

constexpr CharacterRange kByLength[] = {{0, 0x7F}, {0x80, 0x7FF}, {0x800, 0xD7FF}, {0xE000, 0xFFFF}, {0x10000}};

bool needs_escape(char32_t code) { return code < ' ' || code == '"' || code == '\\'; }

// Splits a range of one length until each of its bytes varies on its own.
void add_utf8(Terms& terms, char32_t first, char32_t last, std::vector<Term>& options) {
  std::string low, high;
  unicode::append(low, first);
  unicode::append(high, last);
  for (size_t trailing = 1; trailing < low.size(); ++trailing) {
    const char32_t bits = (1U << 6 * trailing) - 1;
    if ((first | bits) == (last | bits) || ((first & bits) == 0 && (last & bits) == bits)) continue;
    const char32_t cut = (first & bits) != 0 ? (first | bits) + 1 : last & ~bits;
    add_utf8(terms, first, cut - 1, options);
    add_utf8(terms, cut, last, options);
    return;
  }
  Term bytes = kEmpty;
  for (size_t i = low.size(); i-- > 0;) bytes = terms.sequence(terms.range(low[i], high[i]), bytes);
  options.push_back(bytes);
}

}  // namespace

CharacterSet complement(CharacterSet set) {
  std::sort(set.begin(), set.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  CharacterSet gaps;
  char32_t next = 0;
  for (const auto& [first, last] : set) {
    if (first > next) gaps.push_back({next, first - 1});
    next = std::max<char32_t>(next, last + 1);
  }
  if (next <= kLastCharacter) gaps.push_back({next});
  return gaps;
}

Term character_in(Terms& terms, const CharacterSet& set, Spelling spelling) {
  std::vector<Term> options, escapes;
  std::string ascii;
  for (const auto& [first, last] : set) {
    for (char32_t code = first; code <= std::min<char32_t>(last, 0x7F); ++code) {
      const auto byte = static_cast<char>(code);
      if (spelling == Spelling::Raw || !needs_escape(code)) {
        ascii += byte;
      } else {
        escapes.push_back(terms.text(spelt({&byte, 1}, spelling).substr(1)));
      }
    }
    for (const CharacterRange& range : kByLength) {
      const char32_t low = std::max(first, range.first), high = std::min(last, range.last);
      if (low > 0x7F && low <= high) add_utf8(terms, low, high, options);
    }
  }
  options.push_back(terms.one_of(ascii));
  options.push_back(terms.sequence(terms.text("\\"), terms.choice(std::move(escapes))));
  return terms.choice(std::move(options));
}

Term any_json_character(Terms& terms) {
  const Term hex = terms.one_of("0123456789abcdefABCDEF"), two = terms.sequence(hex, hex), d = terms.one_of("dD");
  const Term code = terms.choice({
      terms.sequence({terms.one_of("0123456789abcefABCEF"), hex, two}),
      terms.sequence({d, terms.range('0', '7'), two}),
      terms.sequence({d, terms.one_of("89abAB"), two, terms.text("\\u"), d, terms.one_of("cdefCDEF"), two}),
  });
  const Term escape = terms.choice({terms.one_of("\"\\/bfnrt"), terms.sequence(terms.text("u"), code)});
  return terms.choice({character_in(terms, complement({{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}), Spelling::Raw),
                       terms.sequence(terms.text("\\"), escape)});
}

std::string spelt(std::string_view text, Spelling spelling) {
  if (spelling == Spelling::Raw) return std::string(text);
  constexpr std::string_view kBytes = "\"\\\b\f\n\r\t", kLetters = "\"\\bfnrt", kHex = "0123456789abcdef";
  std::string json;
  for (const char byte : text) {
    if (!needs_escape(static_cast<uint8_t>(byte))) {
      json += byte;
    } else if (const size_t known = kBytes.find(byte); known != std::string_view::npos) {
      json += {'\\', kLetters[known]};
    } else {
      json += {'\\', 'u', '0', '0', kHex[byte >> 4], kHex[byte & 15]};
    }
  }
  return json;
}

}  // namespace ridge::grammar
