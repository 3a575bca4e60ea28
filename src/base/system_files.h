#pragma once

// Reads the kernel's small text files, any of which may be missing.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ridge {

// The rest of the file's first line that starts with `key`, without blanks at its start; empty if there is none.
std::string line_after(const std::filesystem::path& file, std::string_view key = "");

// The whole number that starts that text.
std::optional<uint64_t> number_after(const std::filesystem::path& file, std::string_view key = "");

// A listing may be incomplete, because processes come and go while /proc is read.
std::vector<std::filesystem::path> folder_entries(const std::filesystem::path& folder);

}  // namespace ridge
