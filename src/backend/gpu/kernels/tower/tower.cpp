// The ops that only vision towers have. A workgroup takes a row.

#include "backend/gpu/params/tower.h"
#include "backend/gpu/kernels/kernel.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kThreads = 128;

BufferId add_weights(const std::optional<Norm>& norm, Context& context) {
  return context.resources.add_constants(norm ? norm->weight : std::vector<float>());
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const TurnHeads& op, Context& context) {
  const Slice turns = op.turns.value_or(op.output);
  const params::TurnHeads kernel{
      .constants = {.heads = op.heads(),
                    .head_size = op.head_size,
                    .gap = op.gap,
                    .has_norm = op.norm.has_value(),
                    .has_turns = op.turns.has_value()},
      .buffers = {.weights = add_weights(op.norm, context),
                  .turns = context.buffer(turns),
                  .results = context.buffer(op.output)},
      .arguments = {.turn = context.view(turns), .result = context.view(op.output), .epsilon = epsilon_of(op.norm)}};
  return for_each_row({dispatch_of({.shader = "turn_heads", .threads = kThreads}, kernel)});
}

std::unique_ptr<Kernel> make_kernel(const Clamp& op, Context& context) {
  const params::Clamp kernel{.constants = {.has_norm = op.norm.has_value(), .gated = op.gated},
                             .buffers = {.weights = add_weights(op.norm, context),
                                         .sources = context.buffer(op.input),
                                         .results = context.buffer(op.output)},
                             .arguments = {.source = context.view(op.input),
                                           .result = context.view(op.output),
                                           .quads = op.input.width / 4,
                                           .lowest = op.lowest,
                                           .highest = op.highest,
                                           .epsilon = epsilon_of(op.norm)}};
  return for_each_row({dispatch_of({.shader = "clamp_rows", .threads = kThreads}, kernel)});
}

std::unique_ptr<Kernel> make_kernel(const MergeRows& op, Context& context) {
  std::vector<float> weights = op.scale;
  weights.insert(weights.end(), op.bias.begin(), op.bias.end());
  const params::MergeRows kernel{.constants = {.averages = op.averages()},
                                 .buffers = {.weights = context.resources.add_constants(std::move(weights)),
                                             .sources = context.buffer(op.input),
                                             .results = context.buffer(op.output)},
                                 .arguments = {.source = context.view(op.input),
                                               .result = context.view(op.output),
                                               .quads = op.input.width / 4,
                                               .count = op.count}};
  return for_each_row({dispatch_of({.shader = "merge_rows", .threads = kThreads}, kernel)});
}

}  // namespace ridge::gpu
