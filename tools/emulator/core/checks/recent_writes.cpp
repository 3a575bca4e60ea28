#include "core/checks/recent_writes.h"

#include <algorithm>

#include "core/faults.h"

namespace emulator {

void RecentWrites::start_dispatch(std::string_view kernel, const Order& order) {
  if (!dispatches_.empty()) {
    std::vector<Range>& ranges = dispatches_.back().ranges;
    std::ranges::sort(ranges, {}, &Range::start);
    std::vector<Range> joined;
    for (const Range range : ranges) {
      if (joined.empty() || joined.back().end < range.start) joined.push_back(range);
      joined.back().end = std::max(joined.back().end, range.end);
    }
    ranges = std::move(joined);
  }
  unordered_.clear();
  for (size_t i = 0; i < dispatches_.size(); ++i) {
    if (!order.follows || !order.follows(dispatches_[i].number)) unordered_.push_back(i);
  }
  dispatches_.push_back({std::string(kernel), order.number});
}

void RecentWrites::pass_barrier(const DispatchSet& ended) {
  std::erase_if(dispatches_, [&](const Dispatch& dispatch) { return !ended || ended(dispatch.number); });
}

const RecentWrites::Dispatch* RecentWrites::writer_of(uint64_t address, uint64_t bytes) const {
  for (const size_t i : unordered_) {
    const std::vector<Range>& ranges = dispatches_[i].ranges;
    const auto next = std::ranges::upper_bound(ranges, address, {}, &Range::end);
    if (next != ranges.end() && next->start < address + bytes) return &dispatches_[i];
  }
  return nullptr;
}

void RecentWrites::check_load(uint64_t address, uint64_t bytes) const {
  if (const Dispatch* writer = writer_of(address, bytes))
    report(Hazard::Barrier, "a dispatch reads what " + writer->kernel + " wrote, with no barrier between them");
}

}  // namespace emulator
