// Reads JSON settings into Metadata.

#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "format/metadata.h"

namespace ridge {

// Adds the members of a JSON object to `metadata`, after `prefix`. Nested members are joined by dots, and so are the
// indices of a list that holds more than one kind of plain value. Returns false if the text is not such an object, or
// is larger or deeper than any model's.
[[nodiscard]] bool flatten_json(std::string_view text, std::string_view prefix, Metadata& metadata);

// The line of the first syntax error, unless there is none or the text is too large.
std::optional<size_t> json_error_line(std::string_view text);

}  // namespace ridge
