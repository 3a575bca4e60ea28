// Turns regular expressions into grammar terms.

#pragma once

#include <optional>
#include <string_view>

#include "text/grammar/characters.h"

namespace ridge::grammar {

// The strings in which an ECMA-262 regular expression finds a match. Empty if it is malformed, or has back references,
// word boundaries, Unicode properties, anchors inside a group, or lookarounds other than those after a leading ^.
// Any bytes may follow a match, so the caller must see to it that they are characters in that spelling.
std::optional<Term> pattern_term(Terms& terms, std::string_view pattern, Spelling spelling);

// The pattern for one of JSON Schema's formats. Empty for a format that is only an annotation here.
std::string pattern_of_format(std::string_view format);

}  // namespace ridge::grammar
