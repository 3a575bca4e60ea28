// Folders that other users can neither read nor change.

#pragma once

#include <filesystem>
#include <system_error>

namespace ridge {

// Makes its parents too, as ordinary folders. A folder that exists is left as it is.
[[nodiscard]] std::error_code make_private_folder(const std::filesystem::path& path);

bool anyone_may_write_to(const std::filesystem::path& folder);

}  // namespace ridge
