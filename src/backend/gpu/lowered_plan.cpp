#include "backend/gpu/lowered_plan.h"

#include <algorithm>

#include "backend/gpu/kernels/library.h"

namespace ridge::gpu {
namespace {

// In larger batches the kernels take so long that barriers hardly count.
constexpr uint32_t kLargestFencedBatch = 8;

// One kernel without a fenced form needs full barriers, and then the whole step keeps them.
void fence(const KernelLibrary& kernels, Dispatches& step) {
  if (!std::ranges::all_of(step, [&](const Dispatch& each) { return kernels.has_fenced_form(each.pipeline); })) return;
  for (Dispatch& dispatch : step) dispatch.pipeline.fenced = true;
}

}  // namespace

LoweredPlan::LoweredPlan(const Features& features, const Plan& plan, const LoadOptions& options)
    : context_(features, plan, options) {
  for (const Op& op : plan.ops) {
    context_.resources.enter_op(kernels_.size());
    kernels_.push_back(std::visit([&](const auto& specific) { return make_kernel(specific, context_); }, op));
  }
}

void LoweredPlan::spend_spare_memory(uint64_t free_memory) {
  const uint64_t limit = std::min(context_.options.memory_limit, free_memory);
  uint64_t spare = limit - std::min(limit, context_.resources.need().total());
  context_.experts.spend(spare);
  if (!context_.options.keeps_expanded_weights) return;
  for (uint32_t op = 0; op < kernels_.size(); ++op) {
    context_.resources.enter_op(op);
    kernels_[op]->spend(spare);
  }
}

Dispatches LoweredPlan::preparation() const {
  Dispatches dispatches;
  for (const auto& kernel : kernels_) kernel->prepare(dispatches);
  return dispatches;
}

Dispatches LoweredPlan::step(const BatchShape& shape) const {
  Dispatches dispatches;
  add_pass(shape, dispatches);
  if (shape.pass == Pass::FirstDraft || shape.pass == Pass::Block) {
    BatchShape next = shape;
    if (shape.pass == Pass::FirstDraft) next.pass = Pass::NextDraft;
    next.rows = shape.spans;
    for (next.draft = 1; next.draft < shape.drafts; ++next.draft) add_pass(next, dispatches);
  }
  if (context_.features.light_barriers && shape.rows <= kLargestFencedBatch)
    fence(*context_.features.kernels, dispatches);
  return dispatches;
}

void LoweredPlan::add_pass(const BatchShape& shape, Dispatches& dispatches) const {
  const size_t trunk_ops = context_.plan.trunk().size();
  const BatchShape head{.rows = shape.outputs,
                        .outputs = shape.outputs,
                        .pass = shape.pass,
                        .drafts = shape.drafts,
                        .draft = shape.draft};
  const std::vector<uint32_t> ops = context_.plan.ops_of(shape.pass, shape.draft, shape.ops);
  bool is_rounded = false;
  for (size_t i = 0; i < ops.size(); ++i) {
    const uint32_t op = ops[i];
    BatchShape seen = op < trunk_ops || shape.pass == Pass::Block ? shape : head;
    if (seen.rows == 0) continue;
    seen.only_appends = context_.plan.only_appends(op, shape.pass);
    seen.input_is_rounded = is_rounded;
    if (i + 1 < ops.size() && ops[i + 1] == op + 1 && op + 1 != trunk_ops) {
      const std::optional<RoundedInput> wanted = kernels_[op + 1]->rounded_input(seen);
      if (wanted && kernels_[op]->can_round(seen, *wanted)) seen.rounded_output = wanted->rows;
    }
    is_rounded = seen.rounded_output.has_value();
    const size_t first = dispatches.size();
    kernels_[op]->encode(seen, dispatches);
    for (Dispatch& dispatch : std::span(dispatches).subspan(first)) dispatch.op = op;
  }
}

}  // namespace ridge::gpu
