#include "runtime/tower_fitting.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/setting.h"

namespace ridge {
namespace {

constexpr uint32_t kFewestImageTokens = 1024;  // with fewer, a screenshot's text cannot be read
constexpr uint32_t kEfficientBatch = 512;
constexpr uint32_t kAgentsContext = 65536;  // an agent's conversation soon grows this long

PlacedTower place_tower(const Backend& device, Tower tower, const Workload& workload) {
  const Precision precision = workload.precision.value_or(default_precision(tower.plan));
  LoadOptions options{.capacity = tower.capacity(),
                      .precision = precision == Precision::Int4 ? Precision::Fast : precision,
                      .forced_variants = workload.forced_variants,
                      .keeps_expanded_weights = false};
  const MemoryNeed need = device.memory_need(tower.plan, options);
  if (!need.within_limits) {
    throw OutOfMemory("the vision tower needs a larger buffer or dispatch than {} allows; use another {}",
                      device.device().name, Setting::Device);
  }
  return {std::move(tower), std::move(options), need.total()};
}

// A tower that nobody has asked for may take at most a quarter of the context that an agent would use.
uint32_t least_context(uint32_t without, uint32_t needed, bool is_required) {
  const uint32_t usual = std::min(without, std::max(kUsualContext, needed));
  return is_required ? usual : std::max(usual, std::min(without, kAgentsContext) / 4 * 3);
}

void require_small_cost(const Capacity& with, const Capacity& without, uint32_t context) {
  if (with.context < context) {
    throw OutOfMemory("the context would be {0} tokens, and not {1}; to have the tower, give {2} {0}", with.context,
                      without.context, Setting::Context);
  }
  if (with.rows < std::min(without.rows, kEfficientBatch)) {
    throw OutOfMemory("the batch size would be {0}, and not {1}; to have the tower, give {2} {0}", with.rows,
                      without.rows, Setting::BatchSize);
  }
}

}  // namespace

FitWithTower fit_with_tower(Backend& device, const Backend* host, const Plan& plan, Workload workload,
                            const Fit& without, const TowerWish& wish) {
  const uint32_t context = least_context(without.options.capacity.context, workload.context.needed, wish.is_required);
  for (Tower tower = wish.tower;; tower.geometry.most_tokens /= 2) {
    const ImageGeometry& geometry = tower.geometry;
    const bool is_last =
        !wish.may_shrink || geometry.sizing != ImageSizing::Native || geometry.most_tokens / 2 < kFewestImageTokens;
    try {
      PlacedTower placed = place_tower(device, tower, workload);
      workload.tower_bytes = placed.bytes;
      if (plan.images.is_whole) workload.fewest_rows = geometry.most_tokens;
      Fit fit = fit_workload(device, host, plan, workload);
      if (!is_last || !wish.is_required) require_small_cost(fit.options.capacity, without.options.capacity, context);
      return {std::move(fit), std::move(placed)};
    } catch (const OutOfMemory&) {
      if (is_last) throw;
    }
  }
}

}  // namespace ridge
