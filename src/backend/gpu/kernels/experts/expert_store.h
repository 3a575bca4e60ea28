#pragma once

// Which experts of each layer lie on the device, and the buffers through which the others pass.

#include <array>
#include <vector>

#include "backend/gpu/device_features.h"
#include "backend/gpu/kernels/experts/expert_layout.h"
#include "backend/gpu/params/experts.h"

namespace ridge::gpu {

// Where the CPU's sums start in their buffer, after the word that says whether there are any.
inline constexpr uint32_t kFirstHostSum = 16;

struct ExpertLayer {
  const Mixture* op;
  ExpertLayout layout;
  BufferId buffer = 0;
  uint32_t slots = 0;

  // If so, expert e is in slot e from the start, and a step needs no help from the host.
  bool whole() const { return slots == op->routed(); }
};

// Shares out the device's memory between the mixtures of a plan.
class ExpertStore {
 public:
  // Takes the least that it can.
  ExpertStore(Resources& resources, const Features& features, const Plan& plan, const LoadOptions& options);

  void spend(uint64_t& spare);

  const std::vector<ExpertLayer>& layers() const { return layers_; }
  size_t index_of(const Mixture& op) const;
  bool offloads() const;

  // The widest batch whose routes are awaited before any expert is copied. A wider one needs nearly every expert, and
  // gives each too much work for the CPU.
  uint32_t most_host_rows() const { return most_host_rows_; }
  void await_routes_at_any_width();

  // Of the layers' routed experts and the streams.
  uint64_t bytes() const;

  // Experts that pass through for one step. While a layer reads one, the next layer's is filled.
  BufferId stream(size_t layer) const { return streams_[layer % stream_count_]; }

  // The host writes where a layer's experts are. It may write the next layer's table while this one is read.
  BufferId places(size_t layer) const { return places_[layer % places_.size()]; }

  BufferId arrivals = 0;
  // What the host and the kernels tell each other about an offloaded layer.
  BufferId arrived_places = 0;  // of only the experts that have just entered the cache
  BufferId host_routes = 0;
  BufferId host_rows = 0;
  BufferId host_sums = 0;

 private:
  // Each layer that the options leave open gets this many slots, or as many as it can use.
  void set_slots(uint32_t slots);
  uint64_t stream_bytes() const;
  void request_buffers();

  Resources& resources_;
  uint64_t buffer_bytes_;
  uint32_t rows_;
  uint32_t most_host_rows_;
  std::optional<uint32_t> cpu_layers_;
  std::vector<ExpertLayer> layers_;
  std::array<BufferId, 2> places_{};
  std::array<BufferId, 2> streams_{};
  uint32_t stream_count_ = 1;
};

}  // namespace ridge::gpu
