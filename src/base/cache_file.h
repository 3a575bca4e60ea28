#pragma once

// Files that Ridge keeps between runs, and can do without.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace ridge {

// In own_cache_folder(). It may not exist yet; empty if the user has no home.
std::filesystem::path cache_subfolder(std::string_view name);

// A hash in sixteen hexadecimal digits. It is not cryptographic.
std::string fingerprint(std::string_view bytes);

// Replaces the file in one step, making its folder if need be. A first line holds the content's fingerprint.
// Returns false, and leaves any old file, if it cannot.
bool write_cache_file(const std::filesystem::path& path, std::string_view content);

// Nothing if the file is absent or damaged.
std::optional<std::string> read_cache_file(const std::filesystem::path& path);

// Removes all but the newest files of the folder that have this extension.
void prune_cache_files(const std::filesystem::path& folder, std::string_view extension, size_t kept);

}  // namespace ridge
