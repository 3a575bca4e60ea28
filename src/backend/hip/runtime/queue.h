#pragma once

// Submits recordings to a stream, and follows each with an event.

#include <deque>
#include <mutex>

#include "backend/hip/runtime/pipelines.h"
#include "backend/hip/runtime/stream.h"

namespace ridge::hip {

class Queue final : public gpu::Queue {
 public:
  Queue(const Adapter& adapter, const Pipelines& pipelines, bool two_streams)
      : adapter_(adapter), pipelines_(pipelines), streams_(adapter, two_streams) {}

  std::unique_ptr<gpu::Recording> record() override;
  void send(const gpu::Buffer& buffer, uint64_t bytes) override;
  gpu::Ticket submit(const gpu::Recording& recording, gpu::Ticket after, bool timed) override;
  bool has_reached(uint64_t number) const override;
  void wait(uint64_t number) const override;
  void drain() const noexcept override { api().hipStreamSynchronize(streams_.main()); }
  std::vector<gpu::Interval> take_intervals() override;

 private:
  using SharedEvent = std::shared_ptr<const Event>;

  struct Stopwatch {
    Event start{true};
    Event stop{true};
  };

  // Null if the submission is known to have ended.
  SharedEvent end_of(uint64_t number) const;
  uint64_t mark_end();

  const Adapter& adapter_;
  const Pipelines& pipelines_;
  Streams streams_;
  std::deque<Stopwatch> stopwatches_;
  size_t timed_ = 0;

  mutable std::mutex mutex_;      // another queue's thread may ask about a ticket
  std::deque<SharedEvent> ends_;  // of the latest submissions
  uint64_t last_ = 0;
};

}  // namespace ridge::hip
