// When a file was last written. On Windows, std::filesystem gives only whole seconds.

#pragma once

#include <filesystem>

namespace ridge {

// Of the file or folder that the path leads to. If there is none, it is the earliest time.
std::filesystem::file_time_type write_time(const std::filesystem::path& path);

}  // namespace ridge
