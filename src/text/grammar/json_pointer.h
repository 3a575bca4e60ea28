#pragma once

// Finds the parts of a JSON document. Both give null if there is no such part.

#include <string_view>

#include "text/grammar/schema.h"

namespace ridge::grammar {

const Json* member(const Json& value, std::string_view name);
// The pointer is spelt as in a URI's fragment.
const Json* follow_pointer(const Json& document, std::string_view pointer);

}  // namespace ridge::grammar
