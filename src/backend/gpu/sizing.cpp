#include "backend/gpu/sizing.h"

#include <algorithm>
#include <bit>

#include "backend/gpu/lowered_plan.h"
#include "backend/gpu/offload/host_budget.h"

namespace ridge::gpu {
namespace {

bool within_limits(const LoweredPlan& lowered) {
  const Features& features = lowered.context().features;
  const Capacity& most = lowered.context().options.capacity;
  const BatchShape widest{.rows = most.rows,
                          .spans = 1,
                          .longest_span = most.rows,
                          .depth = std::bit_ceil(std::max(most.context, kPageTokens)),
                          .outputs = most.outputs};
  const auto can_allocate = [&](const BufferRequest& request) { return request.bytes <= features.buffer_bytes; };
  const auto can_launch = [&](const Dispatch& dispatch) {
    return std::ranges::equal(dispatch.groups, features.workgroups, std::less_equal());
  };
  return std::ranges::all_of(lowered.context().resources.requests(), can_allocate) &&
         std::ranges::all_of(lowered.step(widest), can_launch);
}

}  // namespace

MemoryNeed size_plan(const Features& features, const Plan& plan, const LoadOptions& options) {
  LoweredPlan lowered(features, plan, options);
  MemoryNeed need = lowered.context().resources.need();
  lowered.spend_spare_memory(UINT64_MAX);
  need.for_speed = std::max(lowered.context().resources.need().total(), need.total()) - need.total();
  const OffloadedBytes experts = OffloadedBytes::of(lowered.context().experts);
  need.uncached_experts = experts.uncached + StagingSize::of(experts, options.offload.pinned_bytes).bytes();
  need.offloaded_experts = need.uncached_experts + experts.cached;
  need.within_limits = within_limits(lowered);
  return need;
}

}  // namespace ridge::gpu
