// Unicode's character classes and case mappings.

#pragma once

#include <string>

namespace ridge::unicode {

bool is_letter(char32_t code);
bool is_digit(char32_t code);    // decimal, in any script
bool is_numeric(char32_t code);  // also fractions, Roman numerals...
bool is_upper(char32_t code);
bool is_lower(char32_t code);
bool is_cased(char32_t code);
bool is_punctuation(char32_t code);
bool is_nonspacing_mark(char32_t code);
bool is_invisible(char32_t code);  // a control or format character, or one for private use
// Neither a control, unassigned nor a separator, the space aside.
bool is_printable(char32_t code);

enum class Case { Upper, Lower, Title };

// One character may become up to three.
std::string in_case(char32_t code, Case wanted);

}  // namespace ridge::unicode
