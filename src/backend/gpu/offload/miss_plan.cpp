#include "backend/gpu/offload/miss_plan.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ridge::gpu {
namespace {

// So many of the cache's least busy slots may take any expert that a step needs. The others yield only to a busier one.
constexpr size_t kPassingSlots = 4;

bool is_much_busier(float score, float other) { return score > 1.5F * other + 2; }

// Those whose experts the batch does not need, the least busy first.
std::vector<uint32_t> idle_slots(const Demand& demand, const LayerState& layer, size_t wanted) {
  const std::vector<uint32_t>& held = layer.cache.held();
  std::vector<uint32_t> slots(held.size());
  std::iota(slots.begin(), slots.end(), 0);
  std::erase_if(slots, [&](uint32_t slot) { return demand.tokens[held[slot]] > 0; });
  wanted = std::min(wanted, slots.size());
  std::ranges::partial_sort(slots, slots.begin() + wanted, {}, [&](uint32_t slot) { return layer.scores[held[slot]]; });
  slots.resize(wanted);
  return slots;
}

}  // namespace

MissPlan plan_misses(const Demand& demand, const LayerState& layer, const ExpertCosts& costs, bool streams,
                     std::optional<uint32_t> tail_skip) {
  MissPlan plan;
  std::vector<uint32_t> misses;
  for (uint32_t expert = 0; expert < layer.scores.size(); ++expert) {
    if (demand.tokens[expert] == 0 || layer.cache.holds(expert)) continue;
    (tail_skip && demand.best_rank[expert] >= *tail_skip ? plan.dropped : misses).push_back(expert);
  }
  // An upload costs the same for any number of tokens.
  std::ranges::stable_sort(misses, std::greater(), [&](uint32_t expert) {
    return std::tuple(streams && layer.pinned.holds(expert), demand.tokens[expert], layer.scores[expert]);
  });
  const auto cpu_seconds = [&](uint32_t expert) {
    return costs.cpu + costs.cpu_per_token * (demand.tokens[expert] - 1) +
           (layer.packed_for_cpu.holds(expert) ? 0 : costs.pack);
  };
  double host = 0;
  double pcie = 0;
  for (const uint32_t expert : misses) host += cpu_seconds(expert);

  const std::vector<uint32_t> slots = idle_slots(demand, layer, streams || !layer.swaps ? 0 : misses.size());
  for (const uint32_t expert : misses) {
    const double stage = layer.pinned.holds(expert) ? 0 : costs.stage;
    const double host_after = host - cpu_seconds(expert) + stage;
    bool uploads = std::max(host_after, pcie + costs.copy) < std::max(host, pcie);
    std::optional<uint32_t> slot;
    if (const size_t taken = plan.uploads.size(); !streams) {
      if (taken < slots.size()) slot = slots[taken];
      const float displaced = slot ? layer.scores[layer.cache.held()[*slot]] : 0;
      const bool earns_place = taken == 0 && is_much_busier(layer.scores[expert], displaced);
      uploads = slot && (earns_place || (uploads && (taken < kPassingSlots || layer.scores[expert] > displaced)));
    }
    if (!uploads) {
      plan.on_cpu.push_back(expert);
      plan.expected.cpu += cpu_seconds(expert);
      continue;
    }
    plan.uploads.push_back({expert, slot});
    plan.expected.stage += stage;
    host = host_after;
    pcie += costs.copy;
  }
  std::ranges::sort(plan.uploads, {}, &MissPlan::Upload::expert);
  plan.expected.pcie = pcie;
  return plan;
}

void learn_costs(ExpertCosts& costs, const MissTimes& expected, const MissTimes& taken) {
  // Small steps, so that one interruption of a thread changes little.
  const auto correction = [](double seconds, double planned) {
    return planned > 1e-6 ? std::pow(std::clamp(seconds / planned, 0.5, 2.0), 0.25) : 1;
  };
  costs.stage *= correction(taken.stage, expected.stage);
  const double cpu = correction(taken.cpu, expected.cpu);
  for (double* cost : {&costs.pack, &costs.cpu, &costs.cpu_per_token}) *cost *= cpu;
  const double pcie = expected.pcie.value_or(0);
  costs.copy *= correction(taken.pcie.value_or(0.97 * std::min(taken.stage + taken.cpu, pcie)), pcie);
}

}  // namespace ridge::gpu
