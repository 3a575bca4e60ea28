// Symbolic links, hard links and Windows's junctions, which std::filesystem does not see on Windows.

#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <optional>

namespace ridge {

// Equal for all the names and links that lead to one file.
struct FileIdentity {
  uint64_t volume = 0;
  uint64_t number = 0;
  uint64_t bytes = 0;  // some network drives give every file the same number

  auto operator<=>(const FileIdentity&) const = default;
};

// Nothing if the path leads to no regular file.
std::optional<FileIdentity> file_identity(const std::filesystem::path& path);

// Whether the path itself is a symbolic link or a junction, wherever it leads.
bool is_link(const std::filesystem::path& path);

// The absolute path with all links followed. Empty if it leads nowhere.
std::filesystem::path without_links(const std::filesystem::path& path);

// Removes a file, a link or an empty folder, if it is there. Returns the bytes freed, which are none while the file has
// another name. Throws InputError.
uint64_t remove_name(const std::filesystem::path& path);

}  // namespace ridge
