#pragma once

// Decides what becomes of the experts that a batch needs and the GPU lacks.

#include <optional>
#include <span>
#include <vector>

#include "backend/gpu/offload/shelf.h"

namespace ridge::gpu {

// Seconds for one expert.
struct ExpertCosts {
  double copy = 0;
  double stage = 0;  // of one that is not pinned, before its copy
  double pack = 0;   // for the CPU, from the file
  double cpu = 0;    // for its first token
  double cpu_per_token = 0;
};

// What a batch asks of each routed expert of a layer.
struct Demand {
  std::vector<uint32_t> tokens;
  std::vector<uint32_t> best_rank;
};

struct LayerState {
  const Shelf& cache;
  const Shelf& pinned;
  const Shelf& packed_for_cpu;
  std::span<const float> scores;
  bool swaps = true;  // otherwise the cache keeps the experts that it has
};

// Seconds for a layer. The host stages and then computes, while the copies cross PCIe.
struct MissTimes {
  double stage = 0;
  double cpu = 0;
  std::optional<double> pcie;  // unknown if the copies ended before the CPU did
};

struct MissPlan {
  struct Upload {
    uint32_t expert;
    std::optional<uint32_t> slot;  // of the cache; without one, it passes through the stream
  };

  std::vector<Upload> uploads;
  std::vector<uint32_t> on_cpu;
  std::vector<uint32_t> dropped;
  MissTimes expected;
};

// If the copies ended first, their time is unknown. Their cost then falls a little, so that PCIe gets more of the
// misses until it can be measured again.
void learn_costs(ExpertCosts& costs, const MissTimes& expected, const MissTimes& taken);

// Shares the misses so that PCIe and the CPU finish together. Unless the batch `streams`, an upload displaces an
// idle expert of the cache; a miss that is much busier than that one is uploaded whatever it costs.
MissPlan plan_misses(const Demand& demand, const LayerState& layer, const ExpertCosts& costs, bool streams,
                     std::optional<uint32_t> tail_skip);

}  // namespace ridge::gpu
