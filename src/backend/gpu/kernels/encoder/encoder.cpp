// An encoder's ops, but for its attention.

#include "backend/gpu/params/encoder.h"
#include "backend/gpu/kernels/kernel.h"
#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kQuadThreads = 128;
constexpr uint32_t kMostRowThreads = 256;

params::Curve curve_of(Activation function) {
  if (function == Activation::Gelu) return params::Curve::ErfGelu;
  return function == Activation::TanhGelu ? params::Curve::TanhGelu : params::Curve::Tanh;
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const AddPositions& op, Context& context) {
  const params::AddPositions kernel{
      .constants = {.quads = op.output.width / 4, .places = op.places(), .has_separator = op.separator.has_value()},
      .buffers = {.spans = context.batch.spans,
                  .rows = context.batch.rows,
                  .positions = context.resources.add_constants(op.positions),
                  .types = context.resources.add_constants(op.types),
                  .results = context.buffer(op.output)},
      .arguments = {.result = context.view(op.output), .separator = op.separator.value_or(0)}};
  return for_each_row({dispatch_of({.shader = "add_positions", .threads = kQuadThreads}, kernel)});
}

std::unique_ptr<Kernel> make_kernel(const LayerNorm& op, Context& context) {
  const uint32_t quads = op.input.width / 4;
  const uint32_t threads = round_up(ceil_div(quads, ceil_div(quads, kMostRowThreads)), context.features.subgroup);
  const Slice branch = op.branch.value_or(op.input);
  std::vector<float> weights = op.norm.weight;
  weights.insert(weights.end(), op.bias.begin(), op.bias.end());
  const params::LayerNorm kernel{.constants = {.quads = quads,
                                               .has_branch = op.branch.has_value(),
                                               .keeps_sum = op.branch && op.input != op.output},
                                 .buffers = {.weights = context.resources.add_constants(std::move(weights)),
                                             .sources = context.buffer(op.input),
                                             .branches = context.buffer(branch),
                                             .results = context.buffer(op.output)},
                                 .arguments = {.source = context.view(op.input),
                                               .branch = context.view(branch),
                                               .result = context.view(op.output),
                                               .epsilon = op.norm.epsilon}};
  return for_each_row({dispatch_of({.shader = "layer_norm", .threads = threads}, kernel)});
}

std::unique_ptr<Kernel> make_kernel(const Activate& op, Context& context) {
  const uint32_t quads = op.output.width / 4;
  const params::Activate kernel{.constants = {.curve = curve_of(op.function)},
                                .buffers = {.results = context.buffer(op.output)},
                                .arguments = {.result = context.view(op.output), .quads = quads}};
  const Launch launch{.shader = "activate", .threads = kQuadThreads, .groups = {ceil_div(quads, kQuadThreads), 1, 1}};
  return for_each_row({dispatch_of(launch, kernel)});
}

std::unique_ptr<Kernel> make_kernel(const Mean& op, Context& context) {
  const uint32_t quads = op.input.width / 4;
  const params::Mean kernel{
      .buffers = {.spans = context.batch.spans,
                  .rows = context.batch.rows,
                  .outputs = context.batch.outputs,
                  .sources = context.buffer(op.input),
                  .results = context.buffer(op.output)},
      .arguments = {.source = context.view(op.input), .result = context.view(op.output), .quads = quads}};
  const Launch launch{
      .shader = "mean", .threads = kMostRowThreads, .groups = {ceil_div(quads, params::kMeanQuads), 1, 1}};
  return for_each_row({dispatch_of(launch, kernel)});
}

}  // namespace ridge::gpu
