#pragma once

// The tuner's files for one back end, device, driver and build of the kernels: the record, a lock and a journal.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "base/append_file.h"
#include "base/lock_file.h"
#include "base/removed_on_stop.h"
#include "graph/instruments.h"
#include "tune/record.h"

namespace ridge {

// What the tuner is doing. The journal holds it, so that a process that crashes leaves the cause behind. A process that
// is told to stop leaves no journal.
struct Activity {
  enum class Compiling : char { No = '-', Many = '*', OneVariant = '1' };

  Compiling compiling = Compiling::No;
  std::string variant;  // "op=variant" of the one that is running or being compiled alone, if any
};

// If the folder is empty or cannot be written, nothing is kept.
class Store {
 public:
  Store(const std::filesystem::path& folder, const DeviceDetails& device);

  // The blank record if there is none, or only a damaged one.
  Record read() const;
  const Record& blank() const { return blank_; }
  bool is_damaged() const;

  // The newest record that differs from this one only in its driver.
  std::optional<Record> read_previous() const;

  // What a live process is doing, or what a dead one was.
  std::optional<Activity> read_journal() const;

  // Waits for other processes. Returns false if the folder cannot be written. All that follows needs the lock.
  bool lock(const std::function<void()>& while_waiting);

  bool write(const Record& record);

  // Each changes its part of the activity. A `durable` entry also survives a machine that freezes.
  void journal_variant(std::string_view label, bool durable = false);
  void journal_compiling(Activity::Compiling compiling);
  void clear_journal();

 private:
  std::filesystem::path file(std::string_view extension) const;
  void rewrite_journal(bool durable);

  std::filesystem::path folder_;
  Record blank_;
  Activity activity_;
  std::optional<LockFile> lock_;
  std::optional<AppendFile> journal_;
  std::optional<RemovedOnStop> journal_remover_;
};

}  // namespace ridge
