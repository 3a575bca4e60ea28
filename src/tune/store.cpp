#include "tune/store.h"

#include <utility>

#include "base/cache_file.h"
#include "base/error.h"
#include "base/text_file.h"
#include "base/write_time.h"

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
    : folder_(folder),
      blank_{
          .backend = device.backend, .hardware = device.hardware, .driver = device.driver, .kernels = device.kernels} {}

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
    if (entry.path().extension() != kRecord || write_time(entry) < newest_time) continue;
    std::optional<Record> record = read_record(entry.path());
    if (record && record->backend == blank_.backend && record->hardware == blank_.hardware &&
        record->kernels == blank_.kernels && record->driver != blank_.driver) {
      newest = std::move(record);
      newest_time = write_time(entry);
    }
  }
  return newest;
}

std::optional<Activity> Store::read_journal() const {
  try {
    const std::string text = read_text_file(file(kJournal).string());
    if (text.empty()) return {};
    return Activity{.compiling = static_cast<Activity::Compiling>(text[0]), .variant = text.substr(1)};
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

void Store::journal_variant(std::string_view label, bool durable) {
  activity_.variant = label;
  rewrite_journal(durable);
}

void Store::journal_compiling(Activity::Compiling compiling) {
  if (std::exchange(activity_.compiling, compiling) != compiling) rewrite_journal(false);
}

void Store::clear_journal() {
  activity_ = {};
  rewrite_journal(false);
}

void Store::rewrite_journal(bool durable) {
  if (!journal_) return;
  try {
    journal_->clear();
    const bool many = activity_.compiling == Activity::Compiling::Many;
    if (many || !activity_.variant.empty())
      journal_->append(static_cast<char>(activity_.compiling) + activity_.variant);
    if (durable) journal_->publish(file(kJournal));
  } catch (const InputError&) {
    journal_.reset();
  }
}

fs::path Store::file(std::string_view extension) const {
  if (folder_.empty()) return {};
  const std::string key = format_text("{}\n{}\n{}\n{}", blank_.backend, blank_.hardware, blank_.driver, blank_.kernels);
  return folder_ / (fingerprint(key) += extension);
}

}  // namespace ridge
