// The ops that multiply by no matrix: embed, gather and add.

#include "backend/gpu/params/rows.h"
#include "backend/gpu/kernels/kernel.h"
#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

class EmbedKernel final : public Kernel {
 public:
  EmbedKernel(const Embed& op, Context& context)
      : op_(op),
        context_(context),
        banks_(context.banks.stacked({&op.table, 1})),
        input_scales_(
            context.resources.add_constants(op.table.input_scales ? *op.table.input_scales : std::vector<float>())) {}

  void encode(const BatchShape& shape, Dispatches& dispatches) const override {
    const bool skips_rows = op_.takes_given_rows && shape.has_given_rows;
    for (const Bank& bank : banks_) {
      const params::Embed kernel{
          .constants = {.bank = bank.constants(),
                        .prerotated = info(op_.table.type).rotated,
                        .scaled = op_.table.input_scales != nullptr},
          .buffers = {.bank = bank.buffer,
                      .rows = skips_rows ? context_.batch.text_rows : context_.batch.rows,
                      .results = context_.buffer(op_.output),
                      .input_scales = input_scales_,
                      .all_tables = context_.code_tables},
          .arguments = {.bank = bank.arguments(), .result = context_.view(op_.output), .scale = op_.scale}};
      add_dispatch(dispatches, dispatch_of({.shader = "embed", .threads = 128, .groups = {shape.rows, 1, 1}}, kernel));
    }
  }

 private:
  const Embed& op_;
  const Context& context_;
  std::vector<Bank> banks_;
  BufferId input_scales_;
};

class GatherKernel final : public Kernel {
 public:
  GatherKernel(const Gather& op, const Context& context) : op_(op), context_(context) {}

  void encode(const BatchShape& shape, Dispatches& dispatches) const override {
    const params::Gather kernel{
        .buffers = {.outputs = context_.batch.outputs,
                    .sources = context_.buffer(op_.input),
                    .results = context_.buffer(op_.output)},
        .arguments = {
            .source = context_.view(op_.input), .result = context_.view(op_.output), .width = op_.input.width}};
    add_dispatch(dispatches,
                 dispatch_of({.shader = "gather", .threads = 512, .groups = {shape.outputs, 1, 1}}, kernel));
  }

 private:
  const Gather& op_;
  const Context& context_;
};

std::vector<float> joined_weights(const AddNormed& op) {
  std::vector<float> weights = op.norm.weight;
  if (!op.pair) return weights;
  for (const Norm* norm : {&op.pair->first_norm, &op.pair->second_norm})
    weights.insert(weights.end(), norm->weight.begin(), norm->weight.end());
  return weights;
}

class AddNormedKernel final : public Kernel {
 public:
  AddNormedKernel(const AddNormed& op, Context& context)
      : op_(op), context_(context), weights_(context.resources.add_constants(joined_weights(op))) {}

  void encode(const BatchShape& shape, Dispatches& dispatches) const override {
    const uint32_t quads = op_.input.width / 4;
    const uint32_t threads = round_up(ceil_div(quads, ceil_div(quads, 512)), context_.features.subgroup);
    const Slice second = op_.pair ? op_.pair->second : op_.input;
    const Slice cleared = op_.cleared.value_or(op_.output);
    const params::AddNormed kernel{.constants = {.quads = quads,
                                                 .pair = op_.pair.has_value(),
                                                 .gated = op_.gated,
                                                 .clears = op_.cleared.has_value()},
                                   .buffers = {.weights = weights_,
                                               .sources = context_.buffer(op_.input),
                                               .seconds = context_.buffer(second),
                                               .bases = context_.buffer(op_.base),
                                               .results = context_.buffer(op_.output),
                                               .zeros = context_.buffer(cleared)},
                                   .arguments = {.source = context_.view(op_.input),
                                                 .second = context_.view(second),
                                                 .base = context_.view(op_.base),
                                                 .result = context_.view(op_.output),
                                                 .cleared = context_.view(cleared),
                                                 .scale = op_.scale,
                                                 .epsilon = op_.norm.epsilon,
                                                 .first_epsilon = op_.pair ? op_.pair->first_norm.epsilon : 0,
                                                 .second_epsilon = op_.pair ? op_.pair->second_norm.epsilon : 0}};
    add_dispatch(dispatches,
                 dispatch_of({.shader = "add_normed", .threads = threads, .groups = {shape.rows, 1, 1}}, kernel));
  }

 private:
  const AddNormed& op_;
  const Context& context_;
  BufferId weights_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const AddNormed& op, Context& context) {
  return std::make_unique<AddNormedKernel>(op, context);
}

std::unique_ptr<Kernel> make_kernel(const Embed& op, Context& context) {
  return std::make_unique<EmbedKernel>(op, context);
}

std::unique_ptr<Kernel> make_kernel(const Gather& op, Context& context) {
  return std::make_unique<GatherKernel>(op, context);
}

}  // namespace ridge::gpu
