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
#include "engine/cache/cache_ram.h"
#include "engine/cache/state_directory.h"
#include "engine/cache/state_key.h"
#include "engine/speculation/draft_state.h"

namespace ridge {

// One model's pages and snapshots on disk, a file each. A file appears under its name only when whole, and is checked
// when it is read, so a crash or a bad disk can cost time but never give a wrong state. One thread may call it; another
// writes.
class StateFolder {
 public:
  // `identity` covers all that the state's meaning depends on. Throws InputError if the folder cannot be had.
  StateFolder(std::shared_ptr<StateDirectory> directory, Digest identity, MessageSink log);
  // For a folder that no other model shares.
  StateFolder(const std::filesystem::path& path, Digest identity, MessageSink log)
      : StateFolder(std::make_shared<StateDirectory>(path), identity, std::move(log)) {}
  ~StateFolder();  // finishes writing

  // What was there at the start, the first to be given up first.
  std::vector<StateKey> take_inventory() { return std::move(inventory_); }

  static uint64_t file_bytes(uint64_t state_bytes);

  // The files of all models share one limit, so another model may have deleted one of these.
  StateDirectory& directory() const { return *directory_; }
  bool holds(const StateKey& key) const { return directory_->holds(name_of(key)); }
  void rank(const StateKey& key, uint64_t used) { directory_->rank(name_of(key), used); }

  // These take effect in order. `write` waits while the writer is `busy`.
  void write(const StateKey& key, StateBytes bytes, const DraftStateFormat& drafts = {});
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

  // Null if the file is missing or damaged. The identity does not cover the drafters' state, which is adapted to make
  // `size` bytes.
  StateBytes read(const StateKey& key, size_t size, const DraftStateFormat& drafts = {});

 private:
  void scan();
  std::string name_of(const StateKey& key) const;
  std::filesystem::path path_of(const StateKey& key) const { return directory_->path() / name_of(key); }
  void enqueue(uint64_t bytes, std::function<void()> task);
  void work();
  void write_now(const StateKey& key, std::span<const std::byte> state, const DraftStateFormat& drafts);

  std::shared_ptr<StateDirectory> directory_;
  Digest identity_;
  MessageSink log_;
  std::vector<StateKey> inventory_;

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
