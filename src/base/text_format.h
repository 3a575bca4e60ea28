// Formats text and byte counts.

#pragma once

#include <cstdint>
#include <format>
#include <string>
#include <string_view>

namespace ridge {

std::string vformat_text(std::string_view pattern, std::format_args arguments);

// std::format, with its bulk compiled once instead of in every source file.
template <class... Args>
std::string format_text(std::format_string<const Args&...> pattern, const Args&... arguments) {
  return vformat_text(pattern.get(), std::make_format_args(arguments...));
}

// "512 B", "1.5 MiB", "16.0 GiB".
std::string format_bytes(uint64_t bytes);

}  // namespace ridge
