#include "backend/gpu/kernels/kernel.h"
#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kChunk = 32;
constexpr uint32_t kLongestRecurrentSpan = 8;
constexpr uint32_t kTokensTogether = 16;

struct DeltaVariant : Variant {
  uint32_t scan_columns;  // of the state, in a workgroup; 0 for the recurrent form
};

std::vector<DeltaVariant> offered_variants(const Features& features) {
  return for_each_subgroup_size(features, [](const Features& sized) {
    std::vector<DeltaVariant> offered{{{{"recurrent"}}, 0}};
    if (sized.f16_matrix) offered.insert(offered.end(), {{{{"chunked_32"}}, 32}, {{{"chunked_16"}}, 16}});
    return offered;
  });
}

// In the order of layer.glsl.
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

class DeltaKernel final : public Kernel {
 public:
  DeltaKernel(const DeltaNet& op, Context& context);

  void encode(const BatchShape& shape, Dispatches& dispatches) const override;

 private:
  Words layer() const;
  Words journal_view(uint32_t part) const;
  Dispatch dispatch(PipelineKey pipeline, const BatchShape& shape, std::array<uint32_t, 3> groups) const;
  Dispatch recurrent(const BatchShape& shape, uint32_t subgroup) const;

  const DeltaNet& op_;
  const Context& context_;
  uint32_t padded_values_;
  VariantsByWidth<DeltaVariant> variants_;
  std::vector<Binding> bindings_;
  BufferId journal_ = 0;  // the rows of `mixed`, alpha and beta that were last verified
};

DeltaKernel::DeltaKernel(const DeltaNet& op, Context& context)
    : op_(op),
      context_(context),
      padded_values_(round_up(op.value_size, 32)),
      variants_(context.choose(op, offered_variants(context.features),
                               {{kLongestRecurrentSpan, {"recurrent"}}, {UINT32_MAX, {"chunked_32", "recurrent"}}})) {
  const Capacity& capacity = context.options.capacity;
  const uint64_t padded_keys = round_up(op.key_size, 64);
  const uint64_t head_floats = padded_keys * padded_values_ + (op.taps - 1) * (2 * op.key_size + op.value_size);
  Resources& resources = context.resources;
  bindings_ = {reads(context.batch.spans),
               reads(context.buffer(op.mixed)),
               reads(context.buffer(op.gate)),
               reads(context.buffer(op.alpha)),
               reads(context.buffer(op.beta)),
               reads(resources.add_constants(joined_constants(op))),
               writes(resources.add({Content::Slots, head_floats * op.value_heads * capacity.slots * sizeof(float)})),
               writes(context.buffer(op.output))};
  if (capacity.verified_rows > 0) {
    journal_ = resources.add({.bytes = uint64_t{capacity.verified_rows} * journal_view(0)[1] * sizeof(float)});
  }
  if (std::ranges::none_of(variants_.all(), &DeltaVariant::scan_columns)) return;

  const uint64_t records = uint64_t{op.value_heads} * (capacity.rows / kChunk + capacity.spans);
  bindings_.insert(bindings_.end(),
                   {writes(resources.scratch(2, records * kChunk * padded_values_ * sizeof(float))),
                    writes(resources.scratch(0, records * kChunk * (3 * padded_keys + 2 * kChunk) * sizeof(uint16_t))),
                    writes(resources.scratch(1, records * sizeof(float))), reads(context.batch.rows)});
}

Words DeltaKernel::layer() const {
  return {op_.key_size,    op_.value_size, op_.key_heads, op_.value_heads, op_.taps, op_.order == HeadOrder::Grouped,
          op_.sigmoid_gate};
}

// The parts are `mixed`, alpha and beta.
Words DeltaKernel::journal_view(uint32_t part) const {
  const uint32_t heads = round_up(op_.value_heads, kColumnAlignment);
  return {part == 0 ? 0 : op_.mixed.width + (part - 1) * heads, op_.mixed.width + 2 * heads};
}

Dispatch DeltaKernel::dispatch(PipelineKey pipeline, const BatchShape& shape, std::array<uint32_t, 3> groups) const {
  const Words inputs = shape.pass == Pass::Keep ? journal_view(0) + journal_view(0) + journal_view(1) + journal_view(2)
                                                : context_.view(op_.mixed) + context_.view(op_.gate) +
                                                      context_.view(op_.alpha) + context_.view(op_.beta);
  return {std::move(pipeline), bindings_,
          inputs + context_.view(op_.output) + Words{shape.rows, float_word(op_.norm.epsilon)}, groups,
          8.0 * shape.rows * op_.value_heads * op_.key_size * op_.value_size};
}

Dispatch DeltaKernel::recurrent(const BatchShape& shape, uint32_t subgroup) const {
  const Words constants = layer() + Words{shape.longest_span == 1 ? 1 : kTokensTogether};
  Dispatch result =
      dispatch({"delta_recurrent", padded_values_ * 4, constants, subgroup}, shape, {op_.value_heads, shape.spans, 1});
  if (shape.pass == Pass::Verify) {
    result.pipeline.shader = "delta_verify";
    result.bindings.resize(8);
    result.bindings.push_back(writes(journal_));
  } else if (shape.pass == Pass::Keep) {
    // It shares no buffer with another layer's, so all run at once.
    result.pipeline.shader = "delta_keep";
    const Binding journal = reads(journal_);
    result.bindings = {bindings_[0], journal, journal, journal, journal, bindings_[5], bindings_[6]};
  }
  return result;
}

void DeltaKernel::encode(const BatchShape& shape, Dispatches& dispatches) const {
  const DeltaVariant& variant = variants_.at(shape.longest_span);
  const Features& features = context_.features;
  if (variant.scan_columns == 0 || shape.pass != Pass::Read) {
    const bool is_chosen = variant.scan_columns == 0;
    dispatches.push_back(recurrent(shape, is_chosen ? variant.subgroup : features.subgroup));
    dispatches.back().variant = is_chosen ? std::string_view(variant.info.name) : "recurrent";
    return;
  }
  const auto add = [&](PipelineKey pipeline, std::array<uint32_t, 3> groups) {
    pipeline.subgroup = variant.subgroup;
    dispatches.push_back(dispatch(std::move(pipeline), shape, groups));
    dispatches.back().variant = variant.info.name;
  };
  add({"delta_prepare", kChunk * 8, layer() + Words{features.f16_matrix.size}},
      {op_.value_heads, ceil_div(shape.longest_span, kChunk), shape.spans});
  add({"delta_scan", variant.subgroup * 4, layer() + Words{features.f16_matrix.size, variant.scan_columns}},
      {padded_values_ / variant.scan_columns, op_.value_heads, shape.spans});
  add({"delta_output", 256, layer()}, {ceil_div(shape.rows * op_.value_heads, 32), 1, 1});
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const DeltaNet& op, Context& context) {
  return std::make_unique<DeltaKernel>(op, context);
}

std::vector<VariantInfo> list_variants(const DeltaNet& /*op*/, const Features& features) {
  return infos_of(offered_variants(features));
}

}  // namespace ridge::gpu
