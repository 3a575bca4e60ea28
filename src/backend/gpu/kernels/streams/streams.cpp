// The ops on a residual of several streams.

#include "backend/gpu/params/streams.h"
#include "backend/gpu/kernels/kernel.h"
#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kRowThreads = 256;
constexpr uint32_t kQuadThreads = 128;

// For NgramMix::Buffers::constants.
std::vector<float> joined_constants(const NgramMix& op) {
  const size_t channels = op.output.width;
  std::vector<float> constants(channels * (1 + op.taps));
  for (size_t c = 0; c < channels; ++c) {
    constants[c] = op.key_norm.weight[c] * op.query_norm.weight[c];
    for (size_t tap = 0; tap < op.taps; ++tap)
      constants[(1 + tap) * channels + c] = op.convolution[c * op.taps + tap] * op.convolution_norm.weight[c];
  }
  return constants;
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Spread& op, Context& context) {
  const Slice branch = op.branch.value_or(op.streams);
  const Slice strengths = op.strengths.value_or(op.streams);
  const Slice output = op.norm ? op.output : op.streams;
  const BufferId weights = context.resources.add_constants(op.norm ? op.norm->weight : std::vector<float>());
  const params::Spread kernel{.constants = {.quads = op.streams.width / op.count / 4,
                                            .branch = op.branch.has_value(),
                                            .strengths = op.strengths.has_value(),
                                            .norm = op.norm.has_value()},
                              .buffers = {.streams = context.buffer(op.streams),
                                          .branches = context.buffer(branch),
                                          .strengths = context.buffer(strengths),
                                          .norm_weights = weights,
                                          .results = context.buffer(output)},
                              .arguments = {.stream = context.view(op.streams),
                                            .branch = context.view(branch),
                                            .strength = context.view(strengths),
                                            .result = context.view(output),
                                            .epsilon = epsilon_of(op.norm)}};
  return for_each_row({dispatch_of({.shader = "spread", .threads = kRowThreads, .groups = {op.count, 1, 1}}, kernel)});
}

std::unique_ptr<Kernel> make_kernel(const Silu& op, Context& context) {
  const uint32_t quads = op.output.width / 4;
  const params::Silu kernel{.buffers = {.results = context.buffer(op.output)},
                            .arguments = {.result = context.view(op.output), .quads = quads}};
  const Launch launch{.shader = "silu", .threads = kQuadThreads, .groups = {ceil_div(quads, kQuadThreads), 1, 1}};
  return for_each_row({dispatch_of(launch, kernel)});
}

std::unique_ptr<Kernel> make_kernel(const Blend& op, Context& context) {
  const uint32_t quads = op.output.width / 4;
  const params::Blend kernel{.constants = {.quads = quads, .streams = op.streams.width / op.output.width},
                             .buffers = {.streams = context.buffer(op.streams),
                                         .gates = context.buffer(op.gates),
                                         .branches = context.buffer(op.branch),
                                         .results = context.buffer(op.output)},
                             .arguments = {.stream = context.view(op.streams),
                                           .gate = context.view(op.gates),
                                           .branch = context.view(op.branch),
                                           .result = context.view(op.output)}};
  const Launch launch{.shader = "blend", .threads = kQuadThreads, .groups = {ceil_div(quads, kQuadThreads), 1, 1}};
  return for_each_row({dispatch_of(launch, kernel)});
}

// The host looks the rows up, and the kernel that starts streams brings them over.
std::unique_ptr<Kernel> make_kernel(const NgramEmbed& op, Context& context) {
  const uint32_t width = op.output.width;
  const BufferId rows = context.resources.add(
      {.bytes = uint64_t{context.options.capacity.rows} * width * sizeof(float), .placement = Placement::Host});
  context.lookups.push_back({&op, rows});
  const BufferId output = context.buffer(op.output);
  const params::Spread kernel{
      .constants = {.quads = width / 4, .branch = true},
      .buffers = {.streams = output, .branches = rows, .strengths = rows, .norm_weights = rows, .results = output},
      .arguments = {.stream = context.view(op.output), .branch = {.offset = 0, .stride = width}}};
  return for_each_row({dispatch_of({.shader = "spread", .threads = kRowThreads}, kernel)});
}

std::unique_ptr<Kernel> make_kernel(const NgramMix& op, Context& context) {
  const Capacity& capacity = context.options.capacity;
  Resources& resources = context.resources;
  const BufferId constants = resources.add_constants(joined_constants(op));
  const BufferId agreements = resources.scratch(1, uint64_t{capacity.rows} * op.streams() * 2 * sizeof(float));
  const BufferId ring = resources.add({Content::Slots, capacity.slots * state_size(op).recurrent_bytes_per_slot});
  const auto dispatch = [&](params::NgramStep step) {
    const params::NgramMix kernel{.constants = {.step = step,
                                                .quads = op.value.width / 4,
                                                .streams = op.streams(),
                                                .taps = op.taps,
                                                .dilation = op.dilation,
                                                .ring_tokens = op.ring_tokens(),
                                                .ring_floats = op.ring_floats()},
                                  .buffers = {.spans = context.batch.spans,
                                              .rows = context.batch.rows,
                                              .constants = constants,
                                              .keys = context.buffer(op.key),
                                              .values = context.buffer(op.value),
                                              .agreements = agreements,
                                              .ring = ring,
                                              .results = context.buffer(op.output)},
                                  .arguments = {.key = context.view(op.key),
                                                .value = context.view(op.value),
                                                .result = context.view(op.output),
                                                .key_epsilon = op.key_norm.epsilon,
                                                .query_epsilon = op.query_norm.epsilon,
                                                .convolution_epsilon = op.convolution_norm.epsilon}};
    const Launch launch{.shader = "ngram_mix", .threads = kRowThreads, .groups = {op.streams(), 1, 1}};
    return dispatch_of(launch, kernel);
  };
  using enum params::NgramStep;
  return for_each_row({dispatch(Agree), dispatch(Convolve), dispatch(Remember)});
}

}  // namespace ridge::gpu
