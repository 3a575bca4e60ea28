#pragma once

// Saves cached state in a folder, and reads it back.

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/message.h"
#include "engine/cache/state_key.h"

namespace ridge {

class LockFile;
using StateBytes = std::shared_ptr<const std::vector<std::byte>>;

// Pages and snapshots on disk, a file each. A file appears under its name only when whole, and is checked when it is
// read, so a crash or a bad disk can cost time but never give a wrong state. One thread may call it; another writes.
class StateFolder {
 public:
  // `identity` covers all that the state's meaning depends on. Throws InputError if the folder cannot be had.
  StateFolder(std::string path, Digest identity, MessageSink log);
  ~StateFolder();  // finishes writing

  // What was there at the start, the first to be given up first.
  std::vector<StateKey> take_inventory() { return std::move(inventory_); }

  static uint64_t file_bytes(uint64_t state_bytes);

  // The files of other models count against the limit, and go first.
  uint64_t foreign_bytes() const { return foreign_bytes_; }
  void remove_oldest_foreign();

  // These take effect in order. `write` waits while the writer is `busy`.
  void write(const StateKey& key, StateBytes bytes);
  void remove(const StateKey& key);
  bool busy() const;

  // A write that failed, and was not made again since.
  enum class Failure { DiskFull, Other };
  using Failures = std::map<StateKey, Failure>;
  Failures take_failures();
  bool has_failures() const;

  bool is_writing() const;
  uint64_t unsettled_bytes() const;  // of the writes that are queued, and the failures that have not been taken
  uint64_t free_bytes() const;       // on its disk

  // Null if the file is missing or damaged. A draft head's state comes last, and the identity does not cover it: that
  // part is dropped, or filled with zeros, to make `size` bytes.
  StateBytes read(const StateKey& key, size_t size);

 private:
  struct Foreign {
    std::string path;
    uint64_t bytes = 0;
  };

  void scan();
  std::string path_of(const StateKey& key) const;
  void enqueue(uint64_t bytes, std::function<void()> task);
  void work();
  void write_now(const StateKey& key, std::span<const std::byte> state);

  std::string path_;
  Digest identity_;
  MessageSink log_;
  std::unique_ptr<LockFile> lock_;
  std::vector<StateKey> inventory_;
  std::vector<Foreign> foreign_;  // the oldest last
  uint64_t foreign_bytes_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<uint64_t, std::function<void()>>> tasks_;  // the first may be running
  uint64_t queued_bytes_ = 0;
  Failures failures_;
  uint64_t failed_bytes_ = 0;
  bool closing_ = false;
  std::set<Failure> reported_;  // only the writer uses it
  std::thread writer_;
};

}  // namespace ridge
