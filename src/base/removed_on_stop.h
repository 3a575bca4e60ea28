#pragma once

// A file that survives a crash of the process, but is removed when a signal asks the process to stop.

#include <filesystem>

namespace ridge {

// While one lives, a signal from the user or the system (SIGTERM, SIGHUP, Ctrl-C, a closed pipe) first removes the
// file, and then does what it would have done. There may be one at a time.
class RemovedOnStop {
 public:
  explicit RemovedOnStop(const std::filesystem::path& file);
  ~RemovedOnStop();
  RemovedOnStop(const RemovedOnStop&) = delete;
  RemovedOnStop& operator=(const RemovedOnStop&) = delete;
};

}  // namespace ridge
