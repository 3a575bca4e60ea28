#include "base/open_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <utility>

#include "base/text_format.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

std::error_code outcome(int64_t result) { return {result < 0 ? errno : 0, std::generic_category()}; }

std::chrono::nanoseconds since_epoch(const timespec& time) {
  // Unsigned, because a file may claim any date.
  return std::chrono::nanoseconds(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

int open_draft(const fs::path& path) {
  if (::access("/proc/self/fd", X_OK) == 0) {
    const int nameless = ::open(path.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (nameless >= 0) return nameless;
  }
  return ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

int open_for(const fs::path& path, OpenFile::Use use) {
  using enum OpenFile::Use;
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  if (use == Read) return ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (use == Lock) return ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664);
  if (use == Draft) return open_draft(path);
  std::signal(SIGXFSZ, SIG_IGN);  // a write past `ulimit -f` then fails, instead of killing the process
  return ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, use == AppendPrivately ? 0600 : 0666);
}

}  // namespace

std::error_code OpenFile::open(const fs::path& path, Use use) {
  close();
  handle_ = open_for(path, use);
  return outcome(handle_);
}

void OpenFile::close() {
  if (handle_ >= 0) ::close(std::exchange(handle_, -1));
}

std::error_code OpenFile::get_status(FileStatus& status) const {
  struct stat file{};
  const std::error_code error = outcome(::fstat(handle_, &file));
  status = {.is_regular = S_ISREG(file.st_mode),
            .has_name = file.st_nlink > 0,
            .device = file.st_dev,
            .number = file.st_ino,
            .size = static_cast<uint64_t>(file.st_size),
            .modified = since_epoch(file.st_mtim),
            .changed = since_epoch(file.st_ctim)};
  return error;
}

size_t OpenFile::read_at(uint64_t offset, std::span<std::byte> bytes) const {
  return std::max<ssize_t>(::pread(handle_, bytes.data(), bytes.size(), offset), 0);
}

std::error_code OpenFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(handle_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return outcome(written);
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return {};
}

std::error_code OpenFile::clear() { return outcome(::ftruncate(handle_, 0)); }

std::error_code OpenFile::flush() { return outcome(::fsync(handle_)); }

std::error_code OpenFile::keep(const fs::path& path) {
  if (FileStatus status; !get_status(status) && status.has_name) return {};
  const std::string self = format_text("/proc/self/fd/{}", handle_);
  return outcome(::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW));
}

bool OpenFile::try_lock() {
  return ::flock(handle_, LOCK_EX | LOCK_NB) == 0 || (errno != EWOULDBLOCK && errno != EINTR);
}

std::error_code rename_replacing(const fs::path& from, const fs::path& to) {
  return outcome(std::rename(from.c_str(), to.c_str()));
}

std::error_code rename_unless_taken(const fs::path& from, const fs::path& to) {
  return outcome(::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE));
}

bool is_disk_full(std::error_code error) { return error.value() == ENOSPC || error.value() == EDQUOT; }

}  // namespace ridge
