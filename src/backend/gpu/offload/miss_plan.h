#pragma once

// Decides what becomes of the experts that a batch needs and the GPU lacks.

#include <optional>
#include <span>
#include <vector>

#include "backend/gpu/offload/expert_costs.h"
#include "backend/gpu/offload/shelf.h"

namespace ridge::gpu {

// What a batch asks of each routed expert of a layer.
struct Demand {
  std::vector<uint32_t> tokens;
  std::vector<uint32_t> best_rank;
};

struct LayerState {
  const Shelf& cache;
  const Shelf& ram;
  uint32_t pinned_slots;  // the first of RAM's
  std::span<const float> scores;
  bool swaps = true;  // otherwise the cache keeps the experts that it has

  bool is_pinned(uint32_t expert) const { return ram.slot(expert).value_or(pinned_slots) < pinned_slots; }

  // Whether RAM is too small for the uncached experts. If it is not, no expert is ever read from the file.
  bool reads_file() const { return cache.held().size() + ram.held().size() < scores.size(); }
};

struct Upload {
  uint32_t expert;
  std::optional<uint32_t> slot;  // of the cache; without one, it passes through the stream
};

struct MissPlan {
  std::vector<Upload> uploads;
  std::vector<uint32_t> on_cpu;
  std::vector<uint32_t> dropped;
  ExpertWork work;
};

// Shares the misses so that PCIe and the CPU finish together. A way that has long had no work gets a little, so that
// its cost stays true. Unless the batch `streams`, an upload displaces an idle expert of the cache; a miss that is much
// busier than that one is uploaded whatever it costs.
MissPlan plan_misses(const Demand& demand, const LayerState& layer, const ExpertCosts& costs, bool streams,
                     std::optional<uint32_t> tail_skip);

// Two cached experts, of which only the busy one has a copy in RAM. If the idle one had it instead, it could leave.
struct Trade {
  uint32_t busy;
  uint32_t idle;
};

std::optional<Trade> plan_trade(const LayerState& layer);

}  // namespace ridge::gpu
