#include "engine/fitter.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace ridge {

Fitter::Fitter(const Backend& backend, const Plan& plan, const Workload& workload)
    : backend_(backend),
      plan_(plan),
      workload_(workload),
      split_(plan, workload.gpu_layers),
      device_(backend.device()),
      budget_(memory_budget(device_, workload.memory_limit)) {
  base_.precision = workload.precision.value_or(default_precision(plan));
  base_.forced_variants = workload.forced_variants;
  base_.chosen_variants = workload.chosen_variants;
  base_.offload = workload.offload;
  base_.memory_limit = budget_.usable;
  base_.keeps_expanded_weights = !shares_ram();
}

LoadOptions Fitter::options(uint32_t context, uint32_t rows) const {
  LoadOptions result = base_;
  result.capacity = {
      .rows = static_cast<uint32_t>(std::min<uint64_t>(rows, uint64_t{context} * workload_.sequences)),
      .spans = workload_.sequences,
      .outputs = workload_.outputs,
      .context = context,
      // A snapshot shares every page but its last, partial one.
      .pages =
          (workload_.shares_pages ? 1 : workload_.sequences) * ceil_div(context, kPageTokens) + workload_.snapshots,
      .slots = workload_.sequences + workload_.snapshots,
  };
  result.capacity.verified_rows = std::min(workload_.verified_rows, result.capacity.rows);
  result.capacity.outputs = std::max(result.capacity.outputs, result.capacity.verified_rows);
  return result;
}

MemoryNeed Fitter::need(const LoadOptions& options) const {
  return backend_.memory_need(split_.device.plan, split_.device.options(options));
}

bool Fitter::fits(const LoadOptions& options) const {
  const MemoryNeed sizes = need(options);
  return sizes.within_limits && taken(sizes) <= budget_.usable;
}

uint32_t Fitter::largest_context(uint32_t most, uint32_t rows) const {
  return longest_context_that(most, [&](uint32_t context) { return fits(context, rows); });
}

bool Fitter::runs_at_full_speed(uint32_t context, uint32_t rows) const {
  LoadOptions unlimited = options(context, rows);
  unlimited.memory_limit = UINT64_MAX;
  const MemoryNeed wanted = need(unlimited);
  return taken(wanted) + wanted.for_speed <= budget_.usable;
}

std::optional<uint64_t> Fitter::spare_beside_experts(LoadOptions options) const {
  options.offload.cpu_layers = options.offload.cpu_layers.value_or(0);
  const uint64_t total = taken(need(options)) - workload_.tower_bytes;
  return total <= budget_.usable ? std::optional(budget_.usable - total) : std::nullopt;
}

LoadOptions Fitter::finish(LoadOptions options) const {
  if (shares_ram()) options.memory_limit -= need(options).host_state;
  return options;
}

}  // namespace ridge
