#pragma once

// Only for the files that write --json's output, since the library is slow to compile.

#include <nlohmann/json.hpp>
#include <optional>

#include "cli/console.h"

namespace ridge::json_line {

using Json = nlohmann::ordered_json;

// One line of ASCII. Bytes that are not UTF-8 become U+FFFD.
inline void print_line(const Json& value) { print(value.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n"); }

inline Json or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }

}  // namespace ridge::json_line
