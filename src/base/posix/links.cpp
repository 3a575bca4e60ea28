#include "base/links.h"

#include <sys/stat.h>

#include "base/append_file.h"

namespace ridge {

namespace fs = std::filesystem;

std::optional<FileIdentity> file_identity(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return FileIdentity{status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size)};
}

bool is_link(const fs::path& path) {
  std::error_code ignored;
  return fs::is_symlink(path, ignored);
}

fs::path without_links(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

uint64_t remove_name(const fs::path& path) {
  struct stat status{};
  const bool is_last_name = ::lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1;
  std::error_code error;
  fs::remove(path, error);
  if (error) refuse_write(path, error);
  return is_last_name ? status.st_size : 0;
}

}  // namespace ridge
