#pragma once

// Runs the segments of a step whose experts are offloaded, and does the host's part between them.

#include <deque>
#include <map>
#include <utility>

#include "backend/gpu/batch_layout.h"
#include "backend/gpu/offload/expert_cache.h"
#include "backend/gpu/offload/mailbox.h"
#include "backend/gpu/recorded_steps.h"

namespace ridge::gpu {

class Offloader {
 public:
  Offloader(Executor& executor, const ExpertStore& store, const Buffers& buffers, const LoadOptions& options);
  ~Offloader();
  Offloader(const Offloader&) = delete;
  Offloader& operator=(const Offloader&) = delete;

  // Submits what needs nothing more of the host, and does not wait.
  void start(std::span<const Segment> segments);

  // Runs the rest. It leaves no work under way, even if it throws.
  void finish(std::span<const Segment> segments, const BatchShape& shape);

  OffloadReport report() const;

 private:
  using Parts = std::vector<Queue::Part>;
  using Remaining = std::span<const Segment>;  // of the step

  // Each takes the segments from a layer's first turn on, and submits those up to the next layer's routing.
  void run_cached(Remaining segments);
  void run_streamed(Remaining segments);
  void run_wide(Remaining segments);

  void send_likely_experts(const Segment& turn, Delivery& delivery);
  void open_wide_deliveries(Remaining segments);
  bool is_wide(const Segment& segment) const;

  Demand await_demand(const Segment& turn);
  MissPlan plan(const Segment& turn, const Demand& demand);
  ExpertCosts& costs_of(const Segment& turn);
  void count_copies(const Segment& turn, const Delivery& delivery);
  void submit_streamed(const Segment& turn, const Delivery& delivery);

  Queue::Part part_of(const Segment& segment, bool follows_copies = false);
  void add_stretch(Remaining segments, Parts& parts);
  void note_stretch(Remaining segments, std::span<const Ticket> tickets);
  void submit_stretch(Remaining segments, Parts parts = {});
  void add_times(DeviceTime& time);
  void drain();

  Executor& executor_;
  Queue& queue_;
  const ExpertStore& store_;
  std::optional<uint32_t> tail_skip_;
  ExpertCache cache_;
  Mailbox mailbox_;
  Copier between_kernels_;
  Copier beside_kernels_;                              // on the queue for copies, if there is one
  std::map<std::pair<Turn, int>, ExpertCosts> costs_;  // by the rows' number of bits
  std::map<BufferId, Ticket> streams_read_;
  OffloadReport counts_;
  uint32_t unsaved_steps_ = 0;

  // Of the step that is under way.
  bool decodes_ = false;
  Ticket routed_;                    // the last stretch between turns
  std::deque<Delivery> ahead_;       // for the next wide turns
  std::vector<bool> follow_copies_;  // each submitted segment
};

}  // namespace ridge::gpu
