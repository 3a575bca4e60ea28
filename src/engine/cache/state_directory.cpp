#include "engine/cache/state_directory.h"

#include "base/append_file.h"
#include "base/error.h"
#include "base/lock_file.h"
#include "base/printable.h"
#include "base/private_folder.h"
#include "base/setting.h"
#include "base/write_time.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

void require_private_folder(const fs::path& path) {
  if (const std::error_code error = make_private_folder(path)) refuse_write(path, error);
  if (anyone_may_write_to(path)) {
    throw InputError("anyone may write to {}; give {} a folder of your own", printable_path(path),
                     Setting::StateFolder);
  }
}

}  // namespace

StateDirectory::StateDirectory(fs::path path) : path_(std::move(path)) {
  try {
    require_private_folder(path_);
    const fs::path lock = path_ / "lock";
    const AppendFile made_private(lock, AppendFile::Readers::Owner);
    lock_ = std::make_unique<LockFile>(lock, [this] {
      throw InputError("another server keeps its state in {}; give each its own {}", printable_path(path_),
                       Setting::StateFolder);
    });
    scan();
  } catch (const fs::filesystem_error& error) {
    refuse_write(path_, error.code());
  }
}

StateDirectory::~StateDirectory() = default;

void StateDirectory::scan() {
  std::multimap<fs::file_time_type, fs::directory_entry> by_age;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    const fs::path suffix = entry.path().extension();
    std::error_code ignored;
    if (suffix == kPartialStateSuffix) fs::remove(entry.path(), ignored);
    if (suffix == kWholeStateSuffix && entry.is_regular_file()) by_age.emplace(write_time(entry), entry);
  }
  for (const auto& [time, entry] : by_age) add(entry.path().filename().string(), {entry.file_size(), files_.size()});
}

uint64_t StateDirectory::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

bool StateDirectory::holds(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return files_.contains(name);
}

void StateDirectory::enter(const std::string& name, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  add(name, {bytes, UINT64_MAX});
}

void StateDirectory::rank(const std::string& name, uint64_t used) {
  const std::lock_guard lock(mutex_);
  if (const auto file = files_.find(name); file != files_.end()) add(name, {file->second.bytes, used});
}

void StateDirectory::strike(const std::string& name) {
  const std::lock_guard lock(mutex_);
  erase(name);
}

bool StateDirectory::remove_oldest(uint64_t spared) {
  const std::lock_guard lock(mutex_);
  if (by_use_.empty() || by_use_.begin()->first >= spared) return false;
  const std::string name = by_use_.begin()->second;
  std::error_code ignored;
  fs::remove(path_ / name, ignored);
  erase(name);
  return true;
}

void StateDirectory::add(const std::string& name, File file) {
  erase(name);
  files_.emplace(name, file);
  by_use_.emplace(file.used, name);
  bytes_ += file.bytes;
}

void StateDirectory::erase(const std::string& name) {
  const auto file = files_.find(name);
  if (file == files_.end()) return;
  bytes_ -= file->second.bytes;
  by_use_.erase({file->second.used, name});
  files_.erase(file);
}

}  // namespace ridge
