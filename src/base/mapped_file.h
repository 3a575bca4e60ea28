#pragma once

// Files mapped into memory, and the check that no other program has changed them.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>
#include <thread>

#include "base/digest.h"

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

// The files of one model, so that a change to them fails no other. A file belongs to the group of the thread that maps
// it. All threads start in one common group.
class FileGroup {
 public:
  static FileGroup make();

  // The new thread is in the group of the calling one.
  static std::thread start_thread(std::function<void()> work);

  // Tells the files that it has mapped now from other files, and from other versions of themselves.
  Digest stamp() const;

  // Puts the calling thread in a group for as long as it lives.
  class Scope {
   public:
    explicit Scope(FileGroup group);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    uint64_t earlier_;
  };

 private:
  explicit FileGroup(uint64_t number) : number_(number) {}

  uint64_t number_;
};

// Throws Error if any file of this thread's group has changed since it was opened. If it returns, everything read
// before the call was the original. Renaming, removing or renaming over a file is no change. It costs one system call
// per file.
void require_unchanged_files();

// Lets go of the pages of all files of this thread's group. They are read again if they are used.
void release_file_pages();

}  // namespace ridge
