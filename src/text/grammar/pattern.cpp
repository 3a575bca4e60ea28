#include "text/grammar/pattern.h"

#include <cctype>
#include <charconv>

#include "base/utf8.h"

namespace ridge::grammar {
namespace {

constexpr int kMaxGroupDepth = 50;

struct Unsupported {};

class PatternReader {
 public:
  PatternReader(Terms& terms, std::string_view pattern, Spelling spelling)
      : terms_(terms), rest_(pattern), spelling_(spelling), any_text_(terms.repeat(any_character(terms, spelling))) {}

  Term read() {
    const Term term = searches(false);
    if (!rest_.empty()) throw Unsupported();
    return term;
  }

 private:
  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  void expect(std::string_view text) {
    if (!take(text)) throw Unsupported();
  }

  char32_t take_character() {
    if (rest_.empty()) throw Unsupported();
    const unicode::Character character = unicode::decode(rest_, 0);
    rest_.remove_prefix(character.size);
    return character.code;
  }

  std::optional<uint32_t> take_number(int base = 10, size_t digits = std::string_view::npos) {
    const std::string_view text = rest_.substr(0, digits);
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
    const auto size = static_cast<size_t>(end - text.data());
    if (error != std::errc() || (digits != std::string_view::npos && size != digits)) return std::nullopt;
    rest_.remove_prefix(size);
    return number;
  }

  // Parses alternatives. Each accepts any text before and after its match, unless an anchor forbids that.
  Term searches(bool is_lookahead) {
    std::vector<Term> options;
    do {
      const bool is_anchored = take("^") || is_lookahead;
      Term needed = kAnything, barred = kNothing;
      while (is_anchored && !is_lookahead && (rest_.starts_with("(?=") || rest_.starts_with("(?!"))) {
        const bool is_needed = rest_[2] == '=';
        rest_.remove_prefix(3);
        const Term ahead = searches(true);
        expect(")");
        if (is_needed) needed = terms_.both(needed, ahead);
        if (!is_needed) barred = terms_.choice({barred, ahead});
      }
      const Term match = sequence();
      Term whole = terms_.sequence(is_anchored ? kEmpty : any_text_, match);
      // Once the pattern has matched, any text may follow. Saying so with kAnything keeps the term small.
      if (!take("$")) whole = terms_.may_end(match) ? kAnything : terms_.sequence(whole, kAnything);
      options.push_back(terms_.except(terms_.both(whole, needed), barred));
    } while (take("|"));
    return terms_.choice(std::move(options));
  }

  Term group() {
    if (++depth_ > kMaxGroupDepth) throw Unsupported();
    if (take("?<") || take("?P<")) {
      while (!rest_.empty() && (std::isalnum(static_cast<uint8_t>(rest_[0])) || rest_[0] == '_')) take_character();
      expect(">");
    } else {
      take("?:");
    }
    std::vector<Term> options;
    do options.push_back(sequence());
    while (take("|"));
    expect(")");
    --depth_;
    return terms_.choice(std::move(options));
  }

  Term sequence() {
    std::vector<Term> parts;
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')' && rest_[0] != '$') {
      parts.push_back(take("(") ? group() : character_in(terms_, atom(), spelling_));
      if (const std::optional<Count> count = quantifier()) {
        take("?");
        parts.back() = terms_.repeat(parts.back(), *count);
      }
    }
    Term rest = kEmpty;
    for (size_t i = parts.size(); i-- > 0;) rest = terms_.sequence(parts[i], rest);
    return rest;
  }

  std::optional<Count> quantifier() {
    if (take("*")) return Count{};
    if (take("+")) return Count{1};
    if (take("?")) return Count{0, 1};
    const std::string_view start = rest_;
    if (const auto least = take("{") ? take_number() : std::nullopt) {
      const uint32_t most = take(",") ? take_number().value_or(kUnbounded) : *least;
      if (take("}")) return Count{*least, most};
    }
    rest_ = start;
    return std::nullopt;
  }

  CharacterSet atom() {
    if (take(".")) return complement({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}});
    if (take("[")) return bracket();
    if (std::string_view("^*+?").find(rest_[0]) != std::string_view::npos) throw Unsupported();
    return member();
  }

  CharacterSet bracket() {
    const bool is_negated = take("^");
    const auto is_single = [](const CharacterSet& set) { return set.size() == 1 && set[0].first == set[0].last; };
    CharacterSet set;
    while (!take("]")) {
      CharacterSet next = member();
      if (is_single(next) && !rest_.starts_with("-]") && take("-")) {
        const CharacterSet last = member();
        if (!is_single(last) || last[0].first < next[0].first) throw Unsupported();
        next[0].last = last[0].last;
      }
      set.insert(set.end(), next.begin(), next.end());
    }
    return is_negated ? complement(set) : set;
  }

  CharacterSet member() {
    const auto single = [](char32_t code) { return CharacterSet{{code, code}}; };
    if (!take("\\")) return single(take_character());
    const char32_t code = take_character();
    if (code > 0x7F || !std::isalnum(static_cast<int>(code))) return single(code);
    if (const size_t control = std::string_view("tnvfr").find(static_cast<char>(code)); control < 5) {
      return single('\t' + control);
    }
    if (code == '0') return single(0);
    if (code == 'x' || code == 'u') {
      const std::optional<uint32_t> number = take_number(16, code == 'x' ? 2 : 4);
      if (!number || (*number >= 0xD800 && *number <= 0xDFFF)) throw Unsupported();
      return single(*number);
    }
    const CharacterSet set = named_class(code | 0x20);
    return code < 'a' ? complement(set) : set;
  }

  static CharacterSet named_class(char32_t letter) {
    if (letter == 'd') return {{'0', '9'}};
    if (letter == 'w') return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (letter != 's') throw Unsupported();
    return {{9, 13},          {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
            {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
  }

  Terms& terms_;
  std::string_view rest_;
  Spelling spelling_;
  Term any_text_;
  int depth_ = 0;
};

}  // namespace

std::optional<Term> pattern_term(Terms& terms, std::string_view pattern, Spelling spelling) {
  try {
    return PatternReader(terms, pattern, spelling).read();
  } catch (const Unsupported&) {
    return std::nullopt;
  }
}

std::string pattern_of_format(std::string_view format) {
  const std::string leap = R"((0[48]|[2468][048]|[13579][26]))";
  const std::string date = R"(((\d{3}[1-9]|\d\d[1-9]0|\d[1-9]00|[1-9]000)-)"
                           R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
                           R"(|(\d\d)" +
                           leap + "|" + leap + "00)-02-29)";
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = clock + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + clock + ")";
  const std::string label = "[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*", octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  if (format == "date") return "^" + date + "$";
  if (format == "time") return "^" + time + "$";
  if (format == "date-time") return "^" + date + "T" + time + "$";
  if (format == "uuid") return "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$";
  if (format == "ipv4") return "^" + octet + R"((\.)" + octet + "){3}$";
  if (format == "email") return R"(^[\w%+'-]+(\.[\w%+'-]+)*@)" + label + R"((\.)" + label + ")+$";
  return "";
}

}  // namespace ridge::grammar
