// The ops that only a block drafter has: tap, convolve and link.

#include "backend/gpu/params/block.h"
#include "backend/gpu/kernels/kernel.h"
#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kThreads = 256;

class TapKernel final : public Kernel {
 public:
  TapKernel(const Tap& op, const Context& context) : op_(op), context_(context) {}

  void encode(const BatchShape& shape, Dispatches& dispatches) const override {
    const uint32_t quads = op_.output.width / 4;
    const params::Tap kernel{.buffers = {.sources = context_.buffer(op_.input), .results = context_.buffer(op_.output)},
                             .arguments = {.source = context_.view(op_.input),
                                           .result = context_.view(op_.output),
                                           .quads = quads,
                                           .streams = op_.streams()}};
    const Launch launch{.shader = "tap", .threads = kThreads, .groups = {ceil_div(quads, kThreads), shape.rows, 1}};
    add_dispatch(dispatches, dispatch_of(launch, kernel));
  }

 private:
  const Tap& op_;
  const Context& context_;
};

std::vector<float> joined_weights(const BlockConvolution& op) {
  std::vector<float> weights = op.base;
  if (op.norm) weights.insert(weights.end(), op.norm->weight.begin(), op.norm->weight.end());
  return weights;
}

class ConvolutionKernel final : public Kernel {
 public:
  ConvolutionKernel(const BlockConvolution& op, Context& context)
      : op_(op), context_(context), weights_(context.resources.add_constants(joined_weights(op))) {}

  bool can_round(const BatchShape& /*shape*/, const RoundedInput& wanted) const override {
    return wanted.slice == op_.output;
  }

  void encode(const BatchShape& shape, Dispatches& dispatches) const override {
    const BufferId results = context_.buffer(op_.output);
    const params::BlockConvolution kernel{.constants = {.columns = op_.input.width,
                                                        .taps = op_.taps(),
                                                        .group = op_.group,
                                                        .normed = op_.norm.has_value(),
                                                        .adds = op_.adds},
                                          .buffers = {.spans = context_.batch.spans,
                                                      .rows = context_.batch.rows,
                                                      .sources = context_.buffer(op_.input),
                                                      .changes = context_.buffer(op_.changes),
                                                      .weights = weights_,
                                                      .results = results,
                                                      .rounding = context_.rounding_buffers(shape, results)},
                                          .arguments = {.source = context_.view(op_.input),
                                                        .change = context_.view(op_.changes),
                                                        .result = context_.view(op_.output),
                                                        .epsilon = epsilon_of(op_.norm),
                                                        .rounding = rounding_of(shape)}};
    const Launch launch{
        .shader = "convolve", .threads = kThreads, .groups = {ceil_div(op_.input.width, kThreads), shape.rows, 1}};
    add_dispatch(dispatches, dispatch_of(launch, kernel));
  }

 private:
  const BlockConvolution& op_;
  const Context& context_;
  BufferId weights_;
};

class LinkKernel final : public Kernel {
 public:
  LinkKernel(const ChainLink& op, const Context& context) : op_(op), context_(context) {}

  void encode(const BatchShape& shape, Dispatches& dispatches) const override {
    const params::ChainLink kernel{.buffers = {.spans = context_.batch.spans,
                                               .logits = context_.buffer(op_.logits),
                                               .biases = context_.buffer(op_.bias),
                                               .results = context_.buffer(op_.output)},
                                   .arguments = {.logit = context_.view(op_.logits),
                                                 .bias = context_.view(op_.bias),
                                                 .result = context_.view(op_.output),
                                                 .columns = op_.logits.width,
                                                 .first_row = op_.first_row,
                                                 .draft = shape.draft,
                                                 .cap = op_.cap}};
    const Launch launch{.shader = "chain_link",
                        .threads = kThreads,
                        .groups = {ceil_div(op_.logits.width, 4 * kThreads), shape.spans, 1}};
    add_dispatch(dispatches, dispatch_of(launch, kernel));
  }

 private:
  const ChainLink& op_;
  const Context& context_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const ChainLink& op, Context& context) {
  return std::make_unique<LinkKernel>(op, context);
}

std::unique_ptr<Kernel> make_kernel(const Tap& op, Context& context) {
  return std::make_unique<TapKernel>(op, context);
}

std::unique_ptr<Kernel> make_kernel(const BlockConvolution& op, Context& context) {
  return std::make_unique<ConvolutionKernel>(op, context);
}

}  // namespace ridge::gpu
