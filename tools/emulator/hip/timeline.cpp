#include "hip/timeline.h"

#include <algorithm>
#include <utility>

#include "amdgpu/heaps.h"

namespace emulator::hip {

void Clock::include(const Clock& other) {
  for (const auto& [lane, number] : other.last) last[lane] = std::max(last[lane], number);
}

void Timeline::add(Work work) {
  unseen_[++last_number_] = work.lane;
  waiting_.push_back(std::move(work));
}

DispatchSet Timeline::covered_by(const Clock& clock) const {
  return [this, &clock](uint64_t number) { return clock.covers(unseen_.at(number), number); };
}

// Other streams' work runs too, so that a missing event is reported as a hazard.
void Timeline::wait_for(const Clock& clock) {
  for (const Work& work : std::exchange(waiting_, {}))
    work.action(dispatcher_, {work.clock.last.at(work.lane), covered_by(work.clock)});
  dispatcher_.barrier(covered_by(clock));
  std::erase_if(unseen_, [&](const auto& entry) { return clock.covers(entry.second, entry.first); });
  Heaps::instance().note_work();
}

void Timeline::wait_for_all() {
  Clock all;
  for (const auto& [number, lane] : unseen_) all.last[lane] = number;
  wait_for(all);
}

}  // namespace emulator::hip
