#pragma once

// Runs the segments of a step whose experts are offloaded, and does the host's part between them.

#include <map>

#include "backend/gpu/batch_layout.h"
#include "backend/gpu/offload/expert_cache.h"
#include "backend/gpu/recorded_steps.h"

namespace ridge::gpu {

class Offloader {
 public:
  Offloader(Executor& executor, const ExpertStore& store, const Buffers& buffers, const LoadOptions& options);
  ~Offloader();
  Offloader(const Offloader&) = delete;
  Offloader& operator=(const Offloader&) = delete;

  // Submits the first segment, which needs nothing more of the host, and does not wait.
  void start(std::span<const Segment> segments);

  // Runs the others. It leaves no work under way, even if it throws.
  void finish(std::span<const Segment> segments, const BatchShape& shape);

  OffloadReport report() const;

 private:
  struct Delivery {
    std::vector<MissPlan::Upload> uploads;
    Ticket done;
  };

  Ticket submit(const Segment& segment, Ticket after = {});
  void run_with_routing(std::span<const Segment> segments, const BatchShape& shape);
  void run_with_all_experts(std::span<const Segment> segments, uint32_t rows);
  Demand read_demand(size_t layer, uint32_t rows);
  void write_places(size_t layer, std::span<const MissPlan::Upload> uploads);
  void compute_on_cpu(size_t layer, std::span<const uint32_t> experts, const Demand& demand, uint32_t rows);
  void add_times(DeviceTime& time);
  void drain();

  Executor& executor_;
  const ExpertStore& store_;
  const Buffers& buffers_;
  std::optional<uint32_t> tail_skip_;
  ExpertCache cache_;
  Copier between_kernels_;
  Copier beside_kernels_;  // on the queue for copies, if there is one
  Ticket started_;
  std::map<Turn, ExpertCosts> costs_;
  OffloadReport counts_;
  std::vector<bool> copied_;  // in each turn of this step
  std::vector<float> sums_;
  uint32_t unsaved_steps_ = 0;
};

}  // namespace ridge::gpu
