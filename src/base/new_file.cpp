#include "base/new_file.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <utility>

#include "base/append_file.h"
#include "base/error.h"
#include "base/printable.h"
#include "base/setting.h"

namespace ridge {

namespace fs = std::filesystem;

NewFile::NewFile(fs::path path, Existing existing) : path_(std::move(path)), existing_(existing) {
  refuse_existing();
  const fs::path folder = path_.has_parent_path() ? path_.parent_path() : ".";
  partial_ = folder / format_text("ridge-{:08x}.partial", std::random_device()());
  if (::access("/proc/self/fd", X_OK) == 0)
    descriptor_ = ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor_ >= 0) return;
  descriptor_ = ::open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  check(descriptor_);
  has_partial_name_ = true;
}

NewFile::~NewFile() {
  ::close(descriptor_);
  if (has_partial_name_) ::unlink(partial_.c_str());
}

void NewFile::require_room(uint64_t bytes) const {
  struct statvfs disk{};
  if (::fstatvfs(descriptor_, &disk) != 0 || disk.f_blocks == 0) return;
  const uint64_t available = uint64_t{disk.f_bavail} * disk.f_frsize;
  if (bytes <= available) return;
  throw InputError("{} needs {}, but its disk has {} free; make room, or write to another disk", printable_path(path_),
                   format_bytes(bytes), format_bytes(available));
}

void NewFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    check(written);
    bytes.remove_prefix(written);
  }
}

void NewFile::publish() {
  check(::fsync(descriptor_));
  if (!has_partial_name_) {
    const std::string self = format_text("/proc/self/fd/{}", descriptor_);
    check(::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, partial_.c_str(), AT_SYMLINK_FOLLOW));
    has_partial_name_ = true;
  }
  // Another process may have taken the name meanwhile. Not every file system can check and rename atomically.
  if (::renameat2(AT_FDCWD, partial_.c_str(), AT_FDCWD, path_.c_str(), RENAME_NOREPLACE) != 0) {
    refuse_existing();
    check(std::rename(partial_.c_str(), path_.c_str()));
  }
  has_partial_name_ = false;
}

void NewFile::refuse_existing() const {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path_, error);
  if (!fs::status_known(status)) refuse_write(path_, error);
  if (!path_.has_filename() || (fs::exists(fs::status(path_, error)) && !fs::is_regular_file(path_, error))) {
    throw InputError("{} is not a regular file; give the name of the file to write", printable_path(path_));
  }
  if (fs::exists(status) && existing_ == Existing::Keep) {
    throw InputError("{} exists; choose another name, or add {} to replace it", printable_path(path_), Setting::Force);
  }
}

void NewFile::check(int64_t result) const {
  if (result < 0) refuse_write(path_, {errno, std::generic_category()});
}

}  // namespace ridge
