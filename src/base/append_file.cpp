#include "base/append_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <utility>

#include "base/error.h"
#include "base/printable.h"

namespace ridge {

AppendFile::AppendFile(std::filesystem::path path, Readers readers)
    : path_(std::move(path)),
      descriptor_(
          ::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, readers == Readers::Owner ? 0600 : 0666)) {
  check(descriptor_);
  std::signal(SIGXFSZ, SIG_IGN);  // a write past `ulimit -f` then fails, instead of killing the process
}

AppendFile::~AppendFile() { ::close(descriptor_); }

uint64_t AppendFile::size() const {
  struct stat status{};
  check(::fstat(descriptor_, &status));
  return status.st_size;
}

void AppendFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    check(written);
    bytes.remove_prefix(written);
  }
}

void AppendFile::clear() { check(::ftruncate(descriptor_, 0)); }

void AppendFile::publish(const std::filesystem::path& name) {
  check(::fsync(descriptor_));
  check(std::rename(path_.c_str(), name.c_str()));
  path_ = name;
}

void AppendFile::check(int64_t result) const {
  if (result < 0) refuse_write(path_, {errno, std::generic_category()});
}

void refuse_write(const std::filesystem::path& path, std::error_code error) {
  const bool is_full = error.value() == ENOSPC || error.value() == EDQUOT;
  const std::string message = format_text(
      "cannot write {}: {}; {}", printable_path(path), error.message(),
      is_full || error.value() == EFBIG ? "make room there and try again" : "check the folder and its permissions");
  if (is_full) throw DiskFull("{}", message);
  throw InputError("{}", message);
}

}  // namespace ridge
