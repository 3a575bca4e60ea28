#pragma once

// Decides whether a waiting task can start, and which running ones must give way to it.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/cache/state_tiers.h"
#include "engine/engine.h"
#include "engine/task.h"

namespace ridge {

inline constexpr double kTurnSeconds = 10;

// Two kinds of task give way: one that passed the waiting task in the line, and a reply that has had its turn. So any
// task that fits may pass, and yet none waits for ever. An editor's completion may also borrow the place of any task
// that has taken a step.
class Turns {
 public:
  using Chosen = std::vector<Tasks::iterator>;

  Turns(Engine& engine, const CacheLimits& limits, double seconds);

  double seconds() const { return seconds_; }

  // For a task that has just drawn its first token since it started or resumed.
  void begin(Task& task) const;

  // False if every place is taken by a task that would not give way. It costs far less than `make_way`.
  bool may_start(const Task& task, const Tasks& running) const;

  // The tasks to pause, which are often none; or nothing if the task has to wait. `cached` are the pages that it
  // would find on the device.
  std::optional<Chosen> make_way(const Task& task, std::span<const uint32_t> cached, Tasks& running) const;

 private:
  bool gives_way(const Task& other, const Task& task, bool pool_is_full) const;
  bool has_room(const Task& task, std::span<const uint32_t> cached, const Chosen& staying) const;

  Capacity capacity_;
  double seconds_;
  uint64_t page_bytes_;
  uint64_t bytes_off_device_;  // that the cache may keep
};

}  // namespace ridge
