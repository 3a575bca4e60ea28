#include "backend/gpu/kernels/kernel.h"
#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kThreads = 256;
constexpr uint32_t kMostParts = 128;
constexpr uint32_t kFewestOwnLogits = 8;

class PickKernel final : public Kernel {
 public:
  PickKernel(const Pick& op, Context& context)
      : op_(op),
        context_(context),
        own_logits_(std::max(ceil_div(op.logits.width, kThreads * kMostParts), kFewestOwnLogits)),
        parts_(ceil_div(op.logits.width, kThreads * own_logits_)) {
    const uint64_t lists = uint64_t{context.options.capacity.outputs} * parts_;
    leaders_ = context.resources.scratch(0, lists * kMaxCandidates * sizeof(Candidate));
    masses_ = context.resources.scratch(1, lists * 2 * sizeof(float));
  }

  void encode(const BatchShape& shape, Dispatches& dispatches) const override {
    const BatchBuffers& batch = context_.batch;
    dispatches.push_back(
        {.pipeline = {"pick_parts", kThreads, {own_logits_, float_word(shape.pass == Pass::Pick ? 0 : op_.cap)}},
         .bindings = {reads(batch.outputs), writes(leaders_), writes(masses_), reads(batch.adjustments),
                      writes(context_.buffer(op_.logits)), reads(batch.masks)},
         .arguments = context_.view(op_.logits) + Words{op_.logits.width, shape.pass == Pass::Pick},
         .groups = {parts_, shape.outputs, 1},
         .variant = kOnlyVariant});
    dispatches.push_back({.pipeline = {"pick_merge", kMostParts},
                          .bindings = {reads(batch.outputs), reads(leaders_), reads(masses_), writes(batch.candidates)},
                          .arguments = {parts_},
                          .groups = {shape.outputs, 1, 1},
                          .variant = kOnlyVariant});
  }

 private:
  const Pick& op_;
  const Context& context_;
  uint32_t own_logits_;
  uint32_t parts_;
  BufferId leaders_;
  BufferId masses_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Pick& op, Context& context) {
  return std::make_unique<PickKernel>(op, context);
}

}  // namespace ridge::gpu
