#include "base/lock_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "base/append_file.h"

namespace ridge {
namespace {

bool try_lock(int descriptor) {
  // Some network file systems have no locks, so go on without one there.
  if (::flock(descriptor, LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK && errno != EINTR;
  // The last holder may have removed the file, and a lock on a removed file excludes nobody.
  struct stat status{};
  return ::fstat(descriptor, &status) != 0 || status.st_nlink > 0;
}

}  // namespace

LockFile::LockFile(const std::filesystem::path& path, const std::function<void()>& while_waiting) {
  for (;;) {
    descriptor_ = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    if (descriptor_ < 0) refuse_write(path, {errno, std::generic_category()});
    if (try_lock(descriptor_)) return;
    ::close(descriptor_);
    while_waiting();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

LockFile::~LockFile() { ::close(descriptor_); }

}  // namespace ridge
