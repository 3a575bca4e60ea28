#pragma once

// The work of all streams. It runs only when the host waits, so a host that does not wait sees stale memory.

#include <map>
#include <vector>

#include "amdgpu/dispatcher.h"

namespace emulator::hip {

// Work in one lane is in order. A stream is a lane, and so is each further branch of a graph that it runs.
struct Lane {
  uint64_t stream = 0;
  uint32_t branch = 0;

  auto operator<=>(const Lane&) const = default;
};

// For each lane, the number of the last work that is known to have ended.
struct Clock {
  std::map<Lane, uint64_t> last;

  void include(const Clock& other);
  bool covers(Lane lane, uint64_t number) const { return last.contains(lane) && last.at(lane) >= number; }
};

using Action = std::function<void(Dispatcher&, const Order&)>;

struct Work {
  Lane lane;
  Clock clock;  // at its end
  Action action;
};

class Timeline {
 public:
  // Numbers count from 1.
  uint64_t last_number() const { return last_number_; }
  // The work's clock must have the next number for its lane.
  void add(Work work);
  void wait_for(const Clock& clock);
  void wait_for_all();

 private:
  DispatchSet covered_by(const Clock& clock) const;

  Dispatcher dispatcher_;
  std::vector<Work> waiting_;
  std::map<uint64_t, Lane> unseen_;  // work whose end the host has not waited for
  uint64_t last_number_ = 0;
};

}  // namespace emulator::hip
