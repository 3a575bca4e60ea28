#pragma once

// Files mapped into memory, and the check that no other program has changed them.

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

namespace ridge {

// A regular file, mapped read-only. Throws InputError if it cannot be.
//
// A mapping shows what other programs write to its file. If part of the file is cut off or cannot be read, the mapping
// shows zeros instead of killing the process. So call `require_unchanged_files` before relying on what was read.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(address_), size_}; }
  std::string_view text() const { return {static_cast<const char*>(address_), size_}; }

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
};

// Throws Error if any mapped file has changed since it was opened. If it returns, everything read before the call was
// the original. Renaming, removing or renaming over a file is no change. It costs one system call per file.
void require_unchanged_files();

}  // namespace ridge
