// The ops that only move rows: embed and gather.

#include "backend/vulkan/kernels/kernel.h"

namespace ridge::vulkan {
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
           .arguments = bank.arguments() + context_.view(op_.output),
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

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Embed& op, Context& context) {
  return std::make_unique<EmbedKernel>(op, context);
}

std::unique_ptr<Kernel> make_kernel(const Gather& op, Context& context) {
  return std::make_unique<GatherKernel>(op, context);
}

}  // namespace ridge::vulkan
