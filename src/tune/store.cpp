#include "tune/store.h"

#include "base/cache_file.h"
#include "base/error.h"
#include "base/text_file.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRecord = ".record";
constexpr std::string_view kJournal = ".journal";
constexpr std::string_view kLock = ".lock";
constexpr size_t kMostRecords = 16;

std::optional<Record> read_record(const fs::path& path) { return parse_record(read_cache_file(path).value_or("")); }

}  // namespace

Store::Store(const fs::path& folder, const DeviceDetails& device)
    : folder_(folder), blank_{device.hardware, device.driver, device.kernels} {}

Record Store::read() const { return read_record(file(kRecord)).value_or(blank_); }

bool Store::is_damaged() const {
  std::error_code ignored;
  return fs::exists(file(kRecord), ignored) && !read_record(file(kRecord));
}

std::optional<Record> Store::read_previous() const {
  std::error_code ignored;
  std::optional<Record> newest;
  fs::file_time_type newest_time = fs::file_time_type::min();
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, ignored)) {
    if (entry.path().extension() != kRecord || entry.last_write_time(ignored) < newest_time) continue;
    std::optional<Record> record = read_record(entry.path());
    if (record && record->hardware == blank_.hardware && record->kernels == blank_.kernels &&
        record->driver != blank_.driver) {
      newest = std::move(record);
      newest_time = entry.last_write_time(ignored);
    }
  }
  return newest;
}

std::string Store::read_journal() const {
  try {
    return read_text_file(file(kJournal));
  } catch (const InputError&) {
    return {};
  }
}

bool Store::lock(const std::function<void()>& while_waiting) {
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  try {
    lock_.emplace(file(kLock), while_waiting);
    journal_.emplace(file(kJournal));
    journal_remover_.emplace(file(kJournal));
    return true;
  } catch (const InputError&) {
    return false;
  }
}

bool Store::write(const Record& record) {
  if (!lock_ || !write_cache_file(file(kRecord), to_text(record))) return false;
  for (const std::string_view extension : {kRecord, kJournal, kLock})
    prune_cache_files(folder_, extension, kMostRecords);
  return true;
}

void Store::begin(std::string_view activity, bool durable) {
  if (!journal_) return;
  try {
    journal_->append(activity);
    if (durable) journal_->publish(file(kJournal));
  } catch (const InputError&) {
    journal_.reset();
  }
}

void Store::end() {
  try {
    if (journal_) journal_->clear();
  } catch (const InputError&) {
    journal_.reset();
  }
}

fs::path Store::file(std::string_view extension) const {
  if (folder_.empty()) return {};
  return folder_ / (fingerprint(blank_.hardware + blank_.driver + blank_.kernels) += extension);
}

}  // namespace ridge
