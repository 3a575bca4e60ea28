// Grammar terms for sets of Unicode characters.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/terms.h"

namespace ridge::grammar {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

struct CharacterRange {
  char32_t first = 0;
  char32_t last = kLastCharacter;
};

using CharacterSet = std::vector<CharacterRange>;

enum class Spelling {
  Raw,      // UTF-8
  Escaped,  // inside a JSON string, escaped only where it must be, so that each string has one spelling
};

CharacterSet complement(CharacterSet set);

Term character_in(Terms& terms, const CharacterSet& set, Spelling spelling);
inline Term any_character(Terms& terms, Spelling spelling) { return character_in(terms, {{}}, spelling); }
// One character of a JSON string, however it is escaped.
Term any_json_character(Terms& terms);

std::string spelt(std::string_view text, Spelling spelling);
inline std::string json_string(std::string_view text) { return '"' + spelt(text, Spelling::Escaped) + '"'; }

}  // namespace ridge::grammar
