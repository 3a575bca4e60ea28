// The ops that multiply by no matrix: embed, gather and add.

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
    for (const Bank& bank : banks_) {
      dispatches.push_back(
          {.pipeline = {"embed", 128,
                        bank.constants() + Words{info(op_.table.type).rotated, op_.table.input_scales != nullptr}},
           .bindings = {reads(bank.buffer), reads(context_.batch.rows), writes(context_.buffer(op_.output)),
                        reads(input_scales_), reads(context_.code_tables)},
           .arguments = bank.arguments() + context_.view(op_.output) + Words{float_word(op_.scale)},
           .groups = {shape.rows, 1, 1},
           .variant = kOnlyVariant});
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
    dispatches.push_back({.pipeline = {"gather", 512},
                          .bindings = {reads(context_.batch.outputs), reads(context_.buffer(op_.input)),
                                       writes(context_.buffer(op_.output))},
                          .arguments = context_.view(op_.input) + context_.view(op_.output) + Words{op_.input.width},
                          .groups = {shape.outputs, 1, 1},
                          .variant = kOnlyVariant});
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
    Words arguments;
    for (const Slice slice : {op_.input, second, op_.base, op_.output, cleared})
      arguments = arguments + context_.view(slice);
    for (const float value : {op_.scale, op_.norm.epsilon, op_.pair ? op_.pair->first_norm.epsilon : 0,
                              op_.pair ? op_.pair->second_norm.epsilon : 0}) {
      arguments.push_back(float_word(value));
    }
    dispatches.push_back(
        {.pipeline = {"add_normed", threads, {quads, op_.pair.has_value(), op_.gated, op_.cleared.has_value()}},
         .bindings = {reads(weights_), reads(context_.buffer(op_.input)), reads(context_.buffer(second)),
                      reads(context_.buffer(op_.base)), writes(context_.buffer(op_.output)),
                      writes(context_.buffer(cleared))},
         .arguments = arguments,
         .groups = {shape.rows, 1, 1},
         .variant = kOnlyVariant});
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
