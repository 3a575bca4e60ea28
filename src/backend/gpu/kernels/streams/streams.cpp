// The ops on a residual of several streams.

#include "backend/gpu/kernels/kernel.h"
#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kRowThreads = 256;
constexpr uint32_t kQuadThreads = 128;

// Dispatches that differ between batches only in their count of rows, along y.
class RowKernel final : public Kernel {
 public:
  explicit RowKernel(Dispatches steps) : steps_(std::move(steps)) {}

  void encode(const BatchShape& shape, Dispatches& dispatches) const override {
    for (Dispatch step : steps_) {
      step.groups[1] = shape.rows;
      step.variant = kOnlyVariant;
      dispatches.push_back(std::move(step));
    }
  }

 private:
  Dispatches steps_;
};

std::unique_ptr<Kernel> for_each_row(Dispatches steps) { return std::make_unique<RowKernel>(std::move(steps)); }

// In the order of ngram_mix.comp.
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
  const Words steps{op.branch.has_value(), op.strengths.has_value(), op.norm.has_value()};
  return for_each_row({{.pipeline = {"spread", kRowThreads, Words{op.streams.width / op.count / 4} + steps},
                        .bindings = {writes(context.buffer(op.streams)), reads(context.buffer(branch)),
                                     reads(context.buffer(strengths)), reads(weights), writes(context.buffer(output))},
                        .arguments = context.view(op.streams) + context.view(branch) + context.view(strengths) +
                                     context.view(output) + Words{float_word(op.norm ? op.norm->epsilon : 0)},
                        .groups = {op.count, 1, 1}}});
}

std::unique_ptr<Kernel> make_kernel(const Silu& op, Context& context) {
  const uint32_t quads = op.output.width / 4;
  return for_each_row({{.pipeline = {"silu", kQuadThreads},
                        .bindings = {writes(context.buffer(op.output))},
                        .arguments = context.view(op.output) + Words{quads},
                        .groups = {ceil_div(quads, kQuadThreads), 1, 1}}});
}

std::unique_ptr<Kernel> make_kernel(const Blend& op, Context& context) {
  const uint32_t quads = op.output.width / 4;
  return for_each_row({{.pipeline = {"blend", kQuadThreads, {quads, op.streams.width / op.output.width}},
                        .bindings = {reads(context.buffer(op.streams)), reads(context.buffer(op.gates)),
                                     writes(context.buffer(op.branch)), writes(context.buffer(op.output))},
                        .arguments = context.view(op.streams) + context.view(op.gates) + context.view(op.branch) +
                                     context.view(op.output),
                        .groups = {ceil_div(quads, kQuadThreads), 1, 1}}});
}

// The host looks the rows up, and the kernel that starts streams brings them over.
std::unique_ptr<Kernel> make_kernel(const NgramEmbed& op, Context& context) {
  const uint32_t width = op.output.width;
  const BufferId rows = context.resources.add(
      {.bytes = uint64_t{context.options.capacity.rows} * width * sizeof(float), .placement = Placement::Host});
  context.lookups.push_back({&op, rows});
  const Binding output = writes(context.buffer(op.output));
  const Words view = context.view(op.output);
  return for_each_row({{.pipeline = {"spread", kRowThreads, {width / 4, true, false, false}},
                        .bindings = {output, reads(rows), reads(rows), reads(rows), output},
                        .arguments = view + Words{0, width} + view + view + Words{0}}});
}

std::unique_ptr<Kernel> make_kernel(const NgramMix& op, Context& context) {
  const Capacity& capacity = context.options.capacity;
  Resources& resources = context.resources;
  const BufferId constants = resources.add_constants(joined_constants(op));
  const BufferId agreements = resources.scratch(1, uint64_t{capacity.rows} * op.streams() * 2 * sizeof(float));
  const BufferId ring = resources.add({Content::Slots, capacity.slots * state_size(op).recurrent_bytes_per_slot});
  const auto step = [&](uint32_t index) -> Dispatch {
    return {.pipeline = {"ngram_mix",
                         kRowThreads,
                         {index, op.value.width / 4, op.streams(), op.taps, op.dilation, op.ring_tokens(),
                          op.ring_floats()}},
            .bindings = {reads(context.batch.spans), reads(context.batch.rows), reads(constants),
                         reads(context.buffer(op.key)), reads(context.buffer(op.value)), writes(agreements),
                         writes(ring), writes(context.buffer(op.output))},
            .arguments = context.view(op.key) + context.view(op.value) + context.view(op.output) +
                         Words{float_word(op.key_norm.epsilon), float_word(op.query_norm.epsilon),
                               float_word(op.convolution_norm.epsilon)},
            .groups = {op.streams(), 1, 1}};
  };
  return for_each_row({step(0), step(1), step(2)});
}

}  // namespace ridge::gpu
