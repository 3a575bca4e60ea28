#include "backend/gpu/offload/miss_plan.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

// So many of the cache's least busy slots may take any expert that a step needs. The others yield only to a busier one.
constexpr size_t kPassingSlots = 4;

// A trial takes one in so many of the misses.
constexpr size_t kMissesForATrial = 16;

bool is_much_busier(float score, float other) { return score > 1.5F * other + 2; }

// Those whose experts may leave and the batch does not need, the least busy first.
std::vector<uint32_t> idle_slots(const Demand& demand, const LayerState& layer, size_t wanted) {
  if (wanted == 0) return {};
  const std::vector<uint32_t>& held = layer.cache.held();
  std::vector<uint32_t> slots(held.size());
  std::iota(slots.begin(), slots.end(), 0);
  std::erase_if(slots, [&](uint32_t slot) {
    return demand.tokens[held[slot]] > 0 || (!layer.ram.holds(held[slot]) && !layer.reads_file());
  });
  wanted = std::min(wanted, slots.size());
  std::ranges::partial_sort(slots, slots.begin() + wanted, {}, [&](uint32_t slot) { return layer.scores[held[slot]]; });
  slots.resize(wanted);
  return slots;
}

ExpertWork with_upload(ExpertWork work, const LayerState& layer, uint32_t expert) {
  ++work.copy;
  if (!layer.is_pinned(expert)) ++(layer.ram.holds(expert) ? work.stage : work.stage_from_file);
  return work;
}

ExpertWork with_cpu(ExpertWork work, const LayerState& layer, uint32_t expert, uint32_t tokens) {
  ++work.cpu;
  work.cpu_per_token += tokens - 1;
  if (!layer.ram.holds(expert)) ++work.fetch;
  return work;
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
    return std::tuple(streams && layer.is_pinned(expert), demand.tokens[expert], layer.scores[expert]);
  });
  const auto cpu_seconds = [&](uint32_t expert) {
    return costs.times_of(with_cpu({}, layer, expert, demand.tokens[expert])).cpu;
  };
  double host = 0;
  double pcie = 0;
  for (const uint32_t expert : misses) host += cpu_seconds(expert);

  const size_t trials = ceil_div(misses.size(), kMissesForATrial);
  const std::vector<uint32_t> slots = idle_slots(demand, layer, streams || !layer.swaps ? 0 : misses.size());
  for (size_t i = 0; i < misses.size(); ++i) {
    const uint32_t expert = misses[i];
    const MissTimes upload = costs.times_of(with_upload({}, layer, expert));
    const double host_after = host - cpu_seconds(expert) + upload.stage;
    bool uploads = std::max(host_after, pcie + upload.pcie) < std::max(host, pcie);
    if (i + trials >= misses.size() && is_due_for_trial(costs.unused_for.cpu, trials * cpu_seconds(expert)))
      uploads = false;
    const bool staged = upload.stage > 0;
    const double like_it = staged ? plan.work.stage + plan.work.stage_from_file : plan.work.copy;
    if (like_it < trials && is_due_for_trial(staged ? costs.unused_for.stage : costs.unused_for.pcie,
                                             trials * std::max(upload.stage, upload.pcie))) {
      uploads = true;
    }
    std::optional<uint32_t> slot;
    if (const size_t taken = plan.uploads.size(); !streams) {
      if (taken < slots.size()) slot = slots[taken];
      const float displaced = slot ? layer.scores[layer.cache.held()[*slot]] : 0;
      const bool earns_place = taken == 0 && is_much_busier(layer.scores[expert], displaced);
      uploads = slot && (earns_place || (uploads && (taken < kPassingSlots || layer.scores[expert] > displaced)));
    }
    if (!uploads) {
      plan.on_cpu.push_back(expert);
      plan.work = with_cpu(plan.work, layer, expert, demand.tokens[expert]);
      continue;
    }
    plan.uploads.push_back({expert, slot});
    plan.work = with_upload(plan.work, layer, expert);
    host = host_after;
    pcie += upload.pcie;
  }
  return plan;
}

std::optional<Trade> plan_trade(const LayerState& layer) {
  if (!layer.swaps || layer.reads_file() || layer.ram.held().size() == layer.scores.size()) return {};
  std::optional<uint32_t> busy;
  std::optional<uint32_t> idle;
  for (const uint32_t expert : layer.cache.held()) {
    const float score = layer.scores[expert];
    if (layer.ram.holds(expert) && (!busy || score > layer.scores[*busy])) busy = expert;
    if (!layer.ram.holds(expert) && (!idle || score < layer.scores[*idle])) idle = expert;
  }
  if (!busy || !idle || !is_much_busier(layer.scores[*busy], layer.scores[*idle])) return {};
  return Trade{*busy, *idle};
}

}  // namespace ridge::gpu
