// Locks between processes.

#pragma once

#include <filesystem>
#include <functional>

namespace ridge {

// Excludes other processes, those that use Python's filelock included, until it is destroyed or the process dies.
class LockFile {
 public:
  // Calls `while_waiting`, which may throw, a few times a second. Throws InputError if the file cannot be made.
  LockFile(const std::filesystem::path& path, const std::function<void()>& while_waiting);
  ~LockFile();
  LockFile(const LockFile&) = delete;
  LockFile& operator=(const LockFile&) = delete;

 private:
  int descriptor_ = -1;
};

}  // namespace ridge
