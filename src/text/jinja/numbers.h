// Parses and rounds numbers as Python does.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ridge::jinja {

// Python's int(text, base) and float(text), for ASCII digits. Base 0 is chosen by the prefix.
std::optional<int64_t> parse_integer(std::string_view text, int64_t base);
std::optional<double> parse_real(std::string_view text);

}  // namespace ridge::jinja
