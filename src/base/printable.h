// Escapes untrusted text for the terminal.

#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace ridge {

// Text from a file or a server, made fit for one line of a terminal: control characters and bytes that are not UTF-8
// are escaped, and what follows the first `limit` bytes becomes "...".
std::string printable(std::string_view text, size_t limit = 100);

inline std::string printable_path(const std::filesystem::path& path) { return printable(path.string(), 1000); }

}  // namespace ridge
