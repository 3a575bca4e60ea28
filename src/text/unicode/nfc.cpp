#include "text/unicode/nfc.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "base/utf8.h"
#include "text/unicode/tables.h"

namespace ridge::unicode {
namespace {

// Text below U+0300 is already normal, and none of it joins the character before it.
constexpr char32_t kFirstCombining = 0x300;

// Hangul syllables compose by arithmetic.
constexpr char32_t kFirstSyllable = 0xAC00, kFirstLead = 0x1100, kFirstVowel = 0x1161, kNoTail = 0x11A7;
constexpr char32_t kLeads = 19, kVowels = 21, kTails = 28;

struct Classed {
  char32_t code;
  int32_t combining_class;
};

void decompose(char32_t code, std::vector<Classed>& out) {
  if (const Decomposition* parts = find_row(kDecompositions, code)) {
    decompose(parts->first, out);
    if (parts->second != 0) decompose(parts->second, out);
  } else {
    out.push_back({code, value_of(kCombiningClasses, code)});
  }
}

void sort_marks(std::vector<Classed>& characters) {
  for (auto run = characters.begin(); run != characters.end();) {
    const auto end = std::ranges::find(run, characters.end(), 0, &Classed::combining_class);
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, &Classed::combining_class);
    run = end == run ? run + 1 : end;
  }
}

// 0 if the two do not compose.
char32_t compose(char32_t first, char32_t second) {
  if (first - kFirstLead < kLeads && second - kFirstVowel < kVowels) {
    return kFirstSyllable + ((first - kFirstLead) * kVowels + second - kFirstVowel) * kTails;
  }
  const char32_t syllable = first - kFirstSyllable;
  if (syllable < kLeads * kVowels * kTails && syllable % kTails == 0 && second - kNoTail - 1 < kTails - 1) {
    return first + second - kNoTail;
  }
  static const auto kPairs = [] {
    std::unordered_map<uint64_t, char32_t> pairs;
    for (const Decomposition& row : kDecompositions) {
      if (row.recomposes) pairs[uint64_t{row.first} << 32 | row.second] = row.code;
    }
    return pairs;
  }();
  const auto pair = kPairs.find(uint64_t{first} << 32 | second);
  return pair == kPairs.end() ? 0 : pair->second;
}

void recompose(std::vector<Classed>& characters) {
  Classed* starter = nullptr;
  size_t kept = 0;
  for (const Classed character : characters) {
    if (starter) {
      const Classed& previous = characters[kept - 1];
      const bool is_blocked = &previous != starter && previous.combining_class >= character.combining_class;
      if (const char32_t composed = is_blocked ? 0 : compose(starter->code, character.code)) {
        starter->code = composed;
        continue;
      }
    }
    if (character.combining_class == 0) starter = &characters[kept];
    characters[kept++] = character;
  }
  characters.resize(kept);
}

}  // namespace

std::string to_nfc(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  std::vector<Classed> characters;
  for (size_t done = 0; done < text.size();) {
    size_t begin = skip_forward(text, done, [](char32_t code) { return code < kFirstCombining; });
    const size_t end = skip_forward(text, begin, [](char32_t code) { return code >= kFirstCombining; });
    if (begin > done) begin = previous_start(text, begin);
    result += text.substr(done, begin - done);

    characters.clear();
    for (size_t i = begin; i < end; i += decode(text, i).size) decompose(decode(text, i).code, characters);
    sort_marks(characters);
    recompose(characters);
    for (const Classed& character : characters) append(result, character.code);
    done = end;
  }
  return result;
}

std::string to_nfd(std::string_view text) {
  std::vector<Classed> characters;
  for (size_t i = 0; i < text.size(); i += decode(text, i).size) {
    const char32_t code = decode(text, i).code;
    const char32_t syllable = code - kFirstSyllable;
    if (syllable >= kLeads * kVowels * kTails) {
      decompose(code, characters);
      continue;
    }
    characters.push_back({kFirstLead + syllable / kTails / kVowels, 0});
    characters.push_back({kFirstVowel + syllable / kTails % kVowels, 0});
    if (syllable % kTails != 0) characters.push_back({kNoTail + syllable % kTails, 0});
  }
  sort_marks(characters);
  std::string result;
  for (const Classed& character : characters) append(result, character.code);
  return result;
}

}  // namespace ridge::unicode
