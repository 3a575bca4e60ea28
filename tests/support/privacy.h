// Who may read a file.

#pragma once

#include <filesystem>

namespace ridge::test {

bool is_private(const std::filesystem::path& path);

}  // namespace ridge::test
