#include "backend/vulkan/lowered_plan.h"

namespace ridge::vulkan {

LoweredPlan::LoweredPlan(const Features& features, const Plan& plan, const LoadOptions& options)
    : context_(features, plan, options) {
  for (const Op& op : plan.ops) {
    kernels_.push_back(std::visit([&](const auto& specific) { return make_kernel(specific, context_); }, op));
  }
}

void LoweredPlan::spend_spare_memory(uint64_t free_memory) {
  const uint64_t limit = std::min(context_.options.memory_limit, free_memory);
  uint64_t spare = limit - std::min(limit, context_.resources.need().total());
  context_.experts.spend(spare);
  for (const auto& kernel : kernels_) kernel->spend(spare);
}

Dispatches LoweredPlan::preparation() const {
  Dispatches dispatches;
  for (const auto& kernel : kernels_) kernel->prepare(dispatches);
  return dispatches;
}

Dispatches LoweredPlan::step(const BatchShape& shape) const {
  const size_t trunk_ops = context_.plan.trunk().size();
  const BatchShape head{.rows = shape.outputs, .outputs = shape.outputs};
  Dispatches dispatches;
  for (uint32_t op = 0; op < kernels_.size(); ++op) {
    const BatchShape& seen = op < trunk_ops ? shape : head;
    if (seen.rows == 0) continue;
    const size_t first = dispatches.size();
    kernels_[op]->encode(seen, dispatches);
    for (Dispatch& dispatch : std::span(dispatches).subspan(first)) dispatch.op = op;
  }
  return dispatches;
}

}  // namespace ridge::vulkan
