#include "base/lock_file.h"

#include <chrono>
#include <thread>

#include "base/append_file.h"

namespace ridge {

LockFile::LockFile(const std::filesystem::path& path, const std::function<void()>& while_waiting) {
  for (;;) {
    if (const std::error_code error = file_.open(path, OpenFile::Use::Lock)) refuse_write(path, error);
    // The last holder may have removed the file, and a lock on a removed file excludes nobody.
    if (FileStatus status; file_.try_lock() && (file_.get_status(status) || status.has_name)) return;
    file_.close();
    while_waiting();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

}  // namespace ridge
