// Picks the best candidates in two dispatches: parts of the logits are ranked, and the rankings merged.

#include "backend/gpu/params/pick.h"
#include "backend/gpu/kernels/kernel.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "base/setting.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kThreads = 256;
constexpr uint32_t kFewestOwnLogits = 8;
constexpr uint32_t kLargestVocabulary = 1 << 20;  // for which the ranking takes 16 KiB of shared memory

class PickKernel final : public Kernel {
 public:
  PickKernel(const Pick& op, Context& context)
      : op_(op),
        context_(context),
        own_logits_(std::max(ceil_div(op.logits.width, kThreads * params::kPickParts), kFewestOwnLogits)),
        parts_(ceil_div(op.logits.width, kThreads * own_logits_)) {
    if (op.logits.width > kLargestVocabulary) {
      throw InputError("a GPU takes vocabularies of up to {} tokens, and this one has {}; use {} cpu",
                       kLargestVocabulary, op.logits.width, Setting::Device);
    }
    const uint64_t lists = uint64_t{context.options.capacity.outputs} * parts_;
    leaders_ = context.resources.scratch(0, lists * kMaxCandidates * sizeof(Candidate));
    masses_ = context.resources.scratch(1, lists * 2 * sizeof(float));
    const Plan& plan = context.plan;
    const size_t end = context.index_of(op) + 1;
    if (end != plan.draft.end && end != plan.block.end) return;
    const std::vector<uint32_t>& fixed = (end == plan.draft.end ? plan.draft.columns : plan.block.columns).fixed;
    fixed_tokens_ = context.resources.add_constants({fixed.begin(), fixed.end()});
    fixed_columns_ = fixed.size();
  }

  void encode(const BatchShape& shape, Dispatches& dispatches) const override {
    const BatchBuffers& batch = context_.batch;
    const params::PickParts parts{.constants = {.own = own_logits_, .cap = shape.pass == Pass::Pick ? 0 : op_.cap},
                                  .buffers = {.outputs = batch.outputs,
                                              .leaders = leaders_,
                                              .masses = masses_,
                                              .adjustments = batch.adjustments,
                                              .logits = context_.buffer(op_.logits),
                                              .masks = batch.masks},
                                  .arguments = {.source = context_.view(op_.logits),
                                                .vocabulary = op_.logits.width,
                                                .names_row = shape.pass == Pass::Pick}};
    add_dispatch(
        dispatches,
        dispatch_of({.shader = "pick_parts", .threads = kThreads, .groups = {parts_, shape.outputs, 1}}, parts));
    add_dispatch(dispatches, merge(shape));
  }

 private:
  Dispatch merge(const BatchShape& shape) const {
    const BatchBuffers& batch = context_.batch;
    const bool draws = shape.drafts > 0 && fixed_tokens_ != params::kUnbound;
    const auto if_drawing = [&](BufferId buffer) { return draws ? buffer : params::kUnbound; };
    const params::PickMerge kernel{
        .buffers = {.outputs = batch.outputs,
                    .leaders = leaders_,
                    .masses = masses_,
                    .results = batch.candidates,
                    .fixed_tokens = if_drawing(fixed_tokens_),
                    .listed = if_drawing(batch.listed),
                    .rows = if_drawing(batch.rows),
                    .spans = if_drawing(batch.spans)},
        .arguments = {.parts = parts_, .fixed_columns = fixed_columns_, .draft = shape.draft}};
    return dispatch_of(
        {.shader = draws ? "pick_draft" : "pick_merge", .threads = kThreads, .groups = {shape.outputs, 1, 1}}, kernel);
  }

  const Pick& op_;
  const Context& context_;
  uint32_t own_logits_;
  uint32_t parts_;
  BufferId leaders_;
  BufferId masses_;
  BufferId fixed_tokens_ = params::kUnbound;  // only for a drafter's pick
  uint32_t fixed_columns_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Pick& op, Context& context) {
  return std::make_unique<PickKernel>(op, context);
}

}  // namespace ridge::gpu
