// Reads the folders and small files of other programs, which may be in any state.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/message.h"

namespace ridge::hub {

// `path` has slashes, as on the hub. The result has the system's own separators.
inline std::filesystem::path file_in(const std::filesystem::path& folder, std::string_view path) {
  return (folder / path).make_preferred();
}

// Sorted, and without hidden ones. `problem` is told of a folder that is there but cannot be read.
std::vector<std::filesystem::path> store_entries(const std::filesystem::path& folder, const MessageSink& problem);

// Throws InputError unless it is a regular file of text, so that a pipe cannot keep the caller waiting.
std::string read_store_file(const std::filesystem::path& path);

// Both give 0 for what is missing. The time is in seconds since 1970.
uint64_t size_or_zero(const std::filesystem::path& file);
int64_t modified_at(const std::filesystem::path& path);

}  // namespace ridge::hub
