// Locks between processes.

#pragma once

#include <filesystem>
#include <functional>

#include "base/open_file.h"

namespace ridge {

// Excludes other processes, those that use Python's filelock included, until it is destroyed or the process dies.
class LockFile {
 public:
  // Calls `while_waiting`, which may throw, a few times a second. Throws InputError if the file cannot be made.
  LockFile(const std::filesystem::path& path, const std::function<void()>& while_waiting);

 private:
  OpenFile file_;
};

}  // namespace ridge
