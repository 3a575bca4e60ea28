#include "base/new_file.h"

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
  check(file_.open(partial_, OpenFile::Use::Draft));
}

NewFile::~NewFile() {
  file_.close();
  std::error_code ignored;
  fs::remove(partial_, ignored);
}

void NewFile::require_room(uint64_t bytes) const {
  std::error_code error;
  const auto [capacity, free, available] = fs::space(partial_.parent_path(), error);
  if (error || capacity == 0 || bytes <= available) return;
  throw InputError("{} needs {}, but its disk has {} free; make room, or write to another disk", printable_path(path_),
                   format_bytes(bytes), format_bytes(available));
}

void NewFile::append(std::string_view bytes) { check(file_.append(bytes)); }

void NewFile::publish() {
  check(file_.flush());
  check(file_.keep(partial_));
  // Another process may have taken the name meanwhile.
  if (rename_unless_taken(partial_, path_)) {
    refuse_existing();
    check(rename_replacing(partial_, path_));
  }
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

void NewFile::check(std::error_code error) const {
  if (error) refuse_write(path_, error);
}

}  // namespace ridge
