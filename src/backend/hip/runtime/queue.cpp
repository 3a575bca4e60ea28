#include "backend/hip/runtime/queue.h"

#include <utility>

#include "backend/hip/runtime/buffer.h"
#include "backend/hip/runtime/recording.h"

namespace ridge::hip {

std::unique_ptr<gpu::Recording> Queue::record() { return std::make_unique<Recording>(adapter_, pipelines_); }

void Queue::send(const gpu::Buffer& buffer, uint64_t bytes) {
  adapter_.make_current();
  check(api().hipMemcpyAsync(Buffer::address_of(buffer), buffer.mapped<std::byte>().data(), bytes, CopyKind::Default,
                             streams_.main()),
        "start a copy");
}

gpu::Ticket Queue::submit(const gpu::Recording& recording, gpu::Ticket after, bool timed) {
  adapter_.make_current();
  if (after.queue != nullptr && after.queue != this) {
    if (const SharedEvent end = static_cast<const Queue*>(after.queue)->end_of(after.number))
      end->hold_up(streams_.main());
  }
  if (timed && timed_ == stopwatches_.size()) stopwatches_.emplace_back();
  if (timed) stopwatches_[timed_].start.record(streams_.main());
  static_cast<const Recording&>(recording).run(streams_);
  if (timed) stopwatches_[timed_++].stop.record(streams_.main());
  return {this, mark_end()};
}

bool Queue::has_reached(uint64_t number) const {
  const SharedEvent end = end_of(number);
  return end == nullptr || end->is_reached();
}

void Queue::wait(uint64_t number) const {
  if (const SharedEvent end = end_of(number)) end->wait();
}

std::vector<gpu::Interval> Queue::take_intervals() {
  std::vector<gpu::Interval> intervals(std::exchange(timed_, 0));
  for (size_t i = 0; i < intervals.size(); ++i) {
    const double start = stopwatches_[i].start.seconds_since(stopwatches_[0].start);
    intervals[i] = {start, start + stopwatches_[i].stop.seconds_since(stopwatches_[i].start)};
  }
  return intervals;
}

Queue::SharedEvent Queue::end_of(uint64_t number) const {
  const std::scoped_lock lock(mutex_);
  const uint64_t later = last_ - number;
  return later < ends_.size() ? ends_[ends_.size() - 1 - later] : nullptr;
}

// The oldest event is used again once it has been reached, unless a thread is still looking at it.
uint64_t Queue::mark_end() {
  const std::scoped_lock lock(mutex_);
  const bool reuses = !ends_.empty() && ends_.front().use_count() == 1 && ends_.front()->is_reached();
  SharedEvent end = reuses ? ends_.front() : std::make_shared<Event>(false);
  if (reuses) ends_.pop_front();
  end->record(streams_.main());
  ends_.push_back(std::move(end));
  return ++last_;
}

}  // namespace ridge::hip
