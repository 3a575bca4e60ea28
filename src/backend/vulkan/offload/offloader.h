#pragma once

#include <map>

#include "backend/gpu/batch_layout.h"
#include "backend/vulkan/offload/expert_cache.h"
#include "backend/vulkan/runtime/commands.h"

namespace ridge::vulkan {

// A stretch of a step that the GPU runs without the host. If experts are offloaded, every second segment is one layer's
// products, and the one before it ends with that layer's routing.
struct Segment {
  std::unique_ptr<Commands> commands;
  Turn turn = Turn::None;
  size_t layer = 0;
};

// Runs the segments of a step, and does the host's part between them.
class Offloader {
 public:
  Offloader(const Device& device, const ExpertStore& store, const Buffers& buffers, const LoadOptions& options);
  ~Offloader();
  Offloader(const Offloader&) = delete;
  Offloader& operator=(const Offloader&) = delete;

  // Leaves no work under way, even if it throws.
  void run(std::span<const Segment> segments, const BatchShape& shape);

  OffloadReport report() const;

 private:
  using Ticket = Timeline::Ticket;

  struct Delivery {
    std::vector<MissPlan::Upload> uploads;
    Ticket done;
  };

  void run_with_routing(std::span<const Segment> segments, const BatchShape& shape);
  void run_with_all_experts(std::span<const Segment> segments, uint32_t rows);
  Demand read_demand(size_t layer, uint32_t rows);
  void write_places(size_t layer, std::span<const MissPlan::Upload> uploads);
  void compute_on_cpu(size_t layer, std::span<const uint32_t> experts, const Demand& demand, uint32_t rows);
  void add_times(DeviceTime& time);
  void drain();

  const Device& device_;
  const ExpertStore& store_;
  const Buffers& buffers_;
  std::optional<uint32_t> tail_skip_;
  Timeline kernels_;
  Timeline copies_;
  ExpertCache cache_;
  std::map<Turn, ExpertCosts> costs_;
  OffloadReport counts_;
  std::vector<bool> copied_;  // in each turn of this step
  std::vector<float> sums_;
  uint32_t unsaved_steps_ = 0;
};

}  // namespace ridge::vulkan
