// The gated delta rule: token by token in one or two dispatches, or for long spans in chunks, in three.

#include "backend/gpu/params/delta.h"
#include "backend/gpu/kernels/kernel.h"
#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

using params::kChunk;

constexpr uint32_t kTokensTogether = 16;
constexpr uint32_t kEnoughHeads = 128;
constexpr uint32_t kFinishedRows = 8;  // by a workgroup of DeltaFinish

// For DeltaBuffers::constants.
std::vector<float> joined_constants(const DeltaNet& op) {
  std::vector<float> constants(op.convolution.size());
  for (size_t i = 0; i < constants.size(); ++i)
    constants[i % op.taps * op.mixed.width + i / op.taps] = op.convolution[i];
  constants.insert(constants.end(), op.norm.weight.begin(), op.norm.weight.end());
  for (uint32_t head = 0; head < op.value_heads; ++head) {
    constants.insert(constants.end(), {op.decay_rate[head], op.decay_bias[head], 0, 0});
  }
  return constants;
}

// It takes over from a chunked variant, which can neither verify nor keep drafts.
DeltaVariant recurrent_variant(const Features& features) {
  const std::vector<DeltaVariant> offered = features.kernels->delta_variants(features);
  return *std::ranges::find(offered, false, &DeltaVariant::chunked);
}

class DeltaKernel final : public Kernel {
 public:
  DeltaKernel(const DeltaNet& op, Context& context);

  bool can_round(const BatchShape& shape, const RoundedInput& wanted) const override;
  void encode(const BatchShape& shape, Dispatches& dispatches) const override;

 private:
  params::DeltaConstants layer() const;
  params::View journal_view(uint32_t part) const;
  params::DeltaBuffers buffers(Pass pass) const;
  params::DeltaArguments arguments(const BatchShape& shape) const;
  double operations(const BatchShape& shape) const {
    return 8.0 * shape.rows * op_.value_heads * op_.key_size * op_.value_size;
  }
  const DeltaVariant& variant_for(const BatchShape& shape) const;
  Dispatch recurrent(const BatchShape& shape, const DeltaVariant& variant, uint32_t columns) const;
  Dispatch finish(const BatchShape& shape) const;
  void add_chunked(const DeltaVariant& variant, const BatchShape& shape, Dispatches& dispatches) const;

  const DeltaNet& op_;
  const Context& context_;
  uint32_t padded_values_;
  VariantsByWidth<DeltaVariant> variants_;
  DeltaVariant for_drafts_;
  BufferId constants_;
  BufferId states_ = 0;
  BufferId journal_ = 0;  // the rows of `mixed`, alpha and beta that were last verified
  BufferId chunk_values_ = 0;
  BufferId operands_ = 0;
  BufferId chunk_decays_ = 0;
};

DeltaKernel::DeltaKernel(const DeltaNet& op, Context& context)
    : op_(op),
      context_(context),
      padded_values_(round_up(op.value_size, 32)),
      variants_(
          context.choose(op, context.library().delta_variants(context.features), context.library().delta_defaults())),
      for_drafts_(recurrent_variant(context.features)),
      constants_(context.resources.add_constants(joined_constants(op))) {
  const Capacity& capacity = context.options.capacity;
  const uint64_t padded_keys = round_up(op.key_size, 64);
  const uint64_t head_floats = padded_keys * padded_values_ + (op.taps - 1) * (2 * op.key_size + op.value_size);
  Resources& resources = context.resources;
  states_ = resources.add({Content::Slots, head_floats * op.value_heads * capacity.slots * sizeof(float)});
  if (capacity.verified_rows > 0) {
    journal_ = resources.add({.bytes = uint64_t{capacity.verified_rows} * journal_view(0).stride * sizeof(float)});
  }
  if (std::ranges::none_of(variants_.all(), &DeltaVariant::chunked)) return;

  const uint64_t records = uint64_t{op.value_heads} * (capacity.rows / kChunk + capacity.spans);
  chunk_values_ = resources.scratch(2, records * kChunk * padded_values_ * sizeof(float));
  operands_ = resources.scratch(0, records * kChunk * (3 * padded_keys + 2 * kChunk) * sizeof(uint16_t));
  chunk_decays_ = resources.scratch(1, records * sizeof(float));
}

params::DeltaConstants DeltaKernel::layer() const {
  return {.key_size = op_.key_size,
          .value_size = op_.value_size,
          .key_heads = op_.key_heads,
          .value_heads = op_.value_heads,
          .taps = op_.taps,
          .grouped_heads = op_.order == HeadOrder::Grouped,
          .sigmoid_gate = op_.sigmoid_gate};
}

// The parts are `mixed`, alpha and beta.
params::View DeltaKernel::journal_view(uint32_t part) const {
  const uint32_t heads = round_up(op_.value_heads, kColumnAlignment);
  return {.offset = part == 0 ? 0 : op_.mixed.width + (part - 1) * heads, .stride = op_.mixed.width + 2 * heads};
}

// Keeping accepted drafts reads only the journal. It shares no buffer with another layer, so all layers run at once.
params::DeltaBuffers DeltaKernel::buffers(Pass pass) const {
  const auto input = [&](Slice slice) { return pass == Pass::Keep ? journal_ : context_.buffer(slice); };
  return {.spans = context_.batch.spans_of(pass),
          .mixed_sources = input(op_.mixed),
          .gate_sources = input(op_.gate),
          .alpha_sources = input(op_.alpha),
          .beta_sources = input(op_.beta),
          .constants = constants_,
          .states = states_,
          .results = pass == Pass::Keep ? params::kUnbound : context_.buffer(op_.output)};
}

params::DeltaArguments DeltaKernel::arguments(const BatchShape& shape) const {
  const auto input = [&](Slice slice, uint32_t part) {
    return shape.pass == Pass::Keep ? journal_view(part) : context_.view(slice);
  };
  return {.mixed = input(op_.mixed, 0),
          .gate = input(op_.gate, 0),
          .alpha = input(op_.alpha, 1),
          .beta = input(op_.beta, 2),
          .result = context_.view(op_.output),
          .batch_rows = shape.rows,
          .epsilon = op_.norm.epsilon,
          .rounding = rounding_of(shape)};
}

Dispatch DeltaKernel::recurrent(const BatchShape& shape, const DeltaVariant& variant, uint32_t columns) const {
  const bool verifies = shape.pass == Pass::Verify;
  const bool keeps = shape.pass == Pass::Keep;
  const bool whole_head = columns == padded_values_;
  const uint32_t tokens =
      shape.longest_span == 1 ? 1 : std::clamp(std::bit_ceil(shape.longest_span), 4U, kTokensTogether);
  const params::RoundingBuffers unbound{.next_operand = params::kUnbound, .next_weights = params::kUnbound};
  const params::DeltaRecurrent kernel{
      .constants = {.layer = layer(), .tokens = tokens, .columns = columns},
      .buffers = {.layer = buffers(shape.pass),
                  .journal = verifies ? journal_ : params::kUnbound,
                  .rounding = keeps ? unbound : context_.rounding_buffers(shape, context_.buffer(op_.output))},
      .arguments = arguments(shape)};
  const Launch launch{.shader = verifies ? "delta_verify"
                                : keeps  ? "delta_keep"
                                         : "delta_recurrent",
                      .threads = columns * (whole_head || variant.in_pairs ? 4 : 8),
                      .subgroup = variant.subgroup,
                      .groups = {op_.value_heads, shape.spans, padded_values_ / columns},
                      .operations = operations(shape)};
  return dispatch_of(launch, kernel);
}

Dispatch DeltaKernel::finish(const BatchShape& shape) const {
  const params::DeltaFinish kernel{
      .constants = layer(),
      .buffers = {.layer = buffers(shape.pass),
                  .rounding = context_.rounding_buffers(shape, context_.buffer(op_.output))},
      .arguments = arguments(shape)};
  const uint32_t histories = shape.pass == Pass::Verify ? 0 : shape.spans;
  const Launch launch{.shader = "delta_finish",
                      .threads = kFinishedRows * op_.value_size / 4,
                      .groups = {op_.value_heads, ceil_div(shape.rows, kFinishedRows) + histories, 1}};
  return dispatch_of(launch, kernel);
}

void DeltaKernel::add_chunked(const DeltaVariant& variant, const BatchShape& shape, Dispatches& dispatches) const {
  const uint32_t size = context_.features.f16_matrix.size;
  const params::ChunkBuffers chunks{.layer = buffers(shape.pass),
                                    .chunk_values = chunk_values_,
                                    .operands = operands_,
                                    .chunk_decays = chunk_decays_};
  const auto add = [&](Launch launch, const auto& kernel) {
    launch.subgroup = variant.subgroup;
    launch.operations = operations(shape);
    add_dispatch(dispatches, dispatch_of(launch, kernel), variant.info.name);
  };
  add({.shader = "delta_prepare",
       .threads = kChunk * 8,
       .groups = {op_.value_heads, ceil_div(shape.longest_span, kChunk), shape.spans}},
      params::DeltaPrepare{
          .constants = {.layer = layer(), .size = size}, .buffers = chunks, .arguments = arguments(shape)});
  add({.shader = "delta_scan",
       .threads = variant.subgroup * 4,
       .groups = {ceil_div(padded_values_, variant.columns), op_.value_heads, shape.spans}},
      params::DeltaScan{.constants = {.layer = layer(), .size = size, .columns = variant.columns},
                        .buffers = chunks,
                        .arguments = arguments(shape)});
  add({.shader = "delta_output", .threads = 256, .groups = {ceil_div(shape.rows * op_.value_heads, 32), 1, 1}},
      params::DeltaOutput{.constants = layer(),
                          .buffers = {.chunks = chunks, .rows = context_.batch.rows},
                          .arguments = arguments(shape)});
}

const DeltaVariant& DeltaKernel::variant_for(const BatchShape& shape) const {
  const DeltaVariant& chosen = variants_.at(shape.longest_span);
  return chosen.chunked && shape.pass != Pass::Read ? for_drafts_ : chosen;
}

bool DeltaKernel::can_round(const BatchShape& shape, const RoundedInput& wanted) const {
  return wanted.slice == op_.output && !wanted.rows.weights && op_.value_size % kRoundedGroup == 0 &&
         !variant_for(shape).chunked;
}

void DeltaKernel::encode(const BatchShape& shape, Dispatches& dispatches) const {
  const DeltaVariant& variant = variant_for(shape);
  if (variant.chunked) {
    add_chunked(variant, shape, dispatches);
    return;
  }
  // Dividing heads costs a dispatch. It pays for several tokens, unless whole heads fill the GPU, as they do when all
  // layers keep their drafts at once.
  const bool divides = shape.pass != Pass::Keep && shape.longest_span > 1 &&
                       shape.spans * op_.value_heads < kEnoughHeads && op_.value_size % variant.columns == 0;
  const uint32_t columns = divides ? variant.columns : padded_values_;
  add_dispatch(dispatches, recurrent(shape, variant, columns), variant.info.name);
  if (columns < padded_values_) add_dispatch(dispatches, finish(shape), variant.info.name);
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const DeltaNet& op, Context& context) {
  return std::make_unique<DeltaKernel>(op, context);
}

std::vector<VariantInfo> list_variants(const DeltaNet& /*op*/, const Features& features) {
  std::vector<DeltaVariant> variants = features.kernels->delta_variants(features);
  // For one chunk the forms are close, and the chunked one leaves the next product to round its own input.
  for (DeltaVariant& variant : variants) variant.info.least_rows = variant.chunked ? kChunk + 1 : 1;
  return infos_of(variants);
}

}  // namespace ridge::gpu
