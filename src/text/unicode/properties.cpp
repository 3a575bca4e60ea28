#include "text/unicode/properties.h"

#include <bitset>

#include "base/utf8.h"
#include "text/unicode/regex.h"
#include "text/unicode/tables.h"

namespace ridge::unicode {
namespace {

// PCRE2 is linked anyway, and carries Unicode's properties.
class CharacterClass {
 public:
  explicit CharacterClass(std::string_view pattern) : regex_(pattern) {
    for (char32_t code = 0; code < ascii_.size(); ++code) ascii_[code] = regex_.matches(code);
  }

  bool contains(char32_t code) const { return code < ascii_.size() ? ascii_[code] : regex_.matches(code); }

 private:
  Regex regex_;
  std::bitset<128> ascii_;
};

}  // namespace

bool is_letter(char32_t code) {
  static const CharacterClass kClass(R"(\p{L})");
  return kClass.contains(code);
}

bool is_digit(char32_t code) {
  static const CharacterClass kClass(R"(\p{Nd})");
  return kClass.contains(code);
}

bool is_numeric(char32_t code) {
  static const CharacterClass kClass(R"(\p{N})");
  return kClass.contains(code);
}

bool is_upper(char32_t code) {
  static const CharacterClass kClass(R"(\p{Uppercase})");
  return kClass.contains(code);
}

bool is_lower(char32_t code) {
  static const CharacterClass kClass(R"(\p{Lowercase})");
  return kClass.contains(code);
}

bool is_cased(char32_t code) {
  static const CharacterClass kClass(R"(\p{Cased})");
  return kClass.contains(code);
}

bool is_punctuation(char32_t code) {
  static const CharacterClass kClass(R"(\p{P})");
  return kClass.contains(code);
}

bool is_nonspacing_mark(char32_t code) {
  static const CharacterClass kClass(R"(\p{Mn})");
  return kClass.contains(code);
}

bool is_invisible(char32_t code) {
  static const CharacterClass kClass(R"([\p{Cc}\p{Cf}\p{Co}])");
  return kClass.contains(code);
}

bool is_printable(char32_t code) {
  static const CharacterClass kClass(R"(\x20|[^\p{C}\p{Z}])");
  return kClass.contains(code);
}

std::string in_case(char32_t code, Case wanted) {
  const CaseTable& table = wanted == Case::Upper ? kUpperCase : wanted == Case::Lower ? kLowerCase : kTitleCase;
  std::string text;
  if (const Expansion* expansion = code < 0x80 ? nullptr : find_row(table.expansions, code)) {
    for (const char32_t part : {expansion->first, expansion->second, expansion->third}) {
      if (part != 0) append(text, part);
    }
  } else {
    append(text, code + value_of(table.offsets, code));
  }
  return text;
}

}  // namespace ridge::unicode
