#pragma once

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

// The files of one device, driver and build: the record, a lock, and a journal that names what is being tried, so that
// a process that dies leaves the cause behind. One that is told to stop leaves no journal. If the folder is empty or
// cannot be written, nothing is kept.
class Store {
 public:
  Store(const std::filesystem::path& folder, const DeviceDetails& device);

  // An empty record if there is none, or only a damaged one.
  Record read() const;
  bool is_damaged() const;

  // The newest record of this device and build with another driver.
  std::optional<Record> read_previous() const;

  // What a live process is trying, or what a dead one was; empty if nothing.
  std::string read_journal() const;

  // Waits for other processes. Returns false if the folder cannot be written. The next three need the lock.
  bool lock(const std::function<void()>& while_waiting);

  bool write(const Record& record);

  // `durable` also survives a machine that freezes.
  void begin(std::string_view activity, bool durable);
  void end();

 private:
  std::filesystem::path file(std::string_view extension) const;

  std::filesystem::path folder_;
  Record blank_;
  std::optional<LockFile> lock_;
  std::optional<AppendFile> journal_;
  std::optional<RemovedOnStop> journal_remover_;
};

}  // namespace ridge
