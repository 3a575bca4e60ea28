#include "base/append_file.h"

#include <utility>

#include "base/error.h"
#include "base/printable.h"

namespace ridge {

AppendFile::AppendFile(std::filesystem::path path, Readers readers) : path_(std::move(path)) {
  check(file_.open(path_, readers == Readers::Owner ? OpenFile::Use::AppendPrivately : OpenFile::Use::Append));
}

uint64_t AppendFile::size() const {
  FileStatus status;
  check(file_.get_status(status));
  return status.size;
}

void AppendFile::append(std::string_view bytes) { check(file_.append(bytes)); }

void AppendFile::clear() { check(file_.clear()); }

void AppendFile::publish(const std::filesystem::path& name) {
  check(file_.flush());
  check(rename_replacing(path_, name));
  path_ = name;
}

void AppendFile::check(std::error_code error) const {
  if (error) refuse_write(path_, error);
}

void refuse_write(const std::filesystem::path& path, std::error_code error) {
  const bool is_full = is_disk_full(error);
  const bool needs_room = is_full || error == std::errc::file_too_large;
  const std::string message =
      format_text("cannot write {}: {}; {}", printable_path(path), error.message(),
                  needs_room ? "make room there and try again" : "check the folder and its permissions");
  if (is_full) throw DiskFull("{}", message);
  throw InputError("{}", message);
}

}  // namespace ridge
