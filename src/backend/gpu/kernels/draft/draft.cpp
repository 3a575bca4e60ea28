// The two ops that only a draft head has: join and score.

#include "backend/gpu/kernels/kernel.h"

namespace ridge::gpu {
namespace {

// In the order of join.comp.
std::vector<float> joined_norms(const Join& op, const std::optional<Norm>& own) {
  std::vector<float> weights = op.embedding_norm.weight;
  if (own) weights.insert(weights.end(), own->weight.begin(), own->weight.end());
  weights.resize(size_t{2} * op.embedded.width, 1);
  weights.insert(weights.end(), op.hidden_norm.weight.begin(), op.hidden_norm.weight.end());
  return weights;
}

class JoinKernel final : public Kernel {
 public:
  JoinKernel(const Join& op, Context& context)
      : op_(op),
        context_(context),
        stream_norms_(context.resources.add_constants(joined_norms(op, op.stream_norm))),
        drafted_norms_(context.resources.add_constants(joined_norms(op, op.drafted_norm))),
        slots_(context.resources.add(
            {Content::Slots, uint64_t{context.options.capacity.slots} * op.stream.width * sizeof(float)})) {}

  void encode(const BatchShape& shape, Dispatches& dispatches) const override {
    const bool from_draft = shape.pass == Pass::NextDraft;
    const bool keeps = shape.pass == Pass::Keep;
    const Slice hidden = from_draft ? op_.drafted : op_.stream;
    const std::optional<Norm>& own = from_draft ? op_.drafted_norm : op_.stream_norm;
    dispatches.push_back(
        {.pipeline = {"join",
                      512,
                      {op_.embedded.width / 4, !keeps, keeps || shape.pass == Pass::Read, from_draft, own.has_value()}},
         .bindings = {reads(context_.batch.spans), reads(context_.batch.rows), reads(context_.buffer(op_.embedded)),
                      reads(context_.buffer(hidden)), reads(from_draft ? drafted_norms_ : stream_norms_),
                      writes(slots_), writes(context_.buffer(op_.output))},
         .arguments = context_.view(op_.embedded) + context_.view(hidden) + context_.view(op_.output) +
                      Words{float_word(op_.embedding_norm.epsilon), float_word(own ? own->epsilon : 0),
                            float_word(op_.hidden_norm.epsilon)},
         .groups = {keeps ? shape.spans : shape.rows, op_.streams(), 1},
         .variant = kOnlyVariant});
  }

 private:
  const Join& op_;
  const Context& context_;
  BufferId stream_norms_;
  BufferId drafted_norms_;
  BufferId slots_;
};

class ScoreKernel final : public Kernel {
 public:
  ScoreKernel(const ScoreListed& op, Context& context)
      : op_(op),
        context_(context),
        banks_(context.banks.stacked({&op.table, 1})),
        input_scales_(
            context.resources.add_constants(op.table.input_scales ? *op.table.input_scales : std::vector<float>())),
        norm_weights_(
            context.resources.add_constants(op.norm ? op.norm->weight : std::vector<float>(op.input.width, 1))) {}

  void encode(const BatchShape& shape, Dispatches& dispatches) const override {
    for (const Bank& bank : banks_) {
      dispatches.push_back(
          {.pipeline = {"score", 128,
                        bank.constants() + Words{info(op_.table.type).rotated, op_.table.input_scales != nullptr}},
           .bindings = {reads(bank.buffer), reads(context_.batch.outputs), reads(context_.batch.listed),
                        reads(input_scales_), reads(context_.code_tables), reads(context_.buffer(op_.input)),
                        reads(norm_weights_), writes(context_.buffer(op_.output))},
           .arguments = bank.arguments() + context_.view(op_.input) + context_.view(op_.output) +
                        Words{op_.norm.has_value(), float_word(op_.norm ? op_.norm->epsilon : 0)},
           .groups = {op_.output.width, shape.outputs, 1},
           .variant = kOnlyVariant});
    }
  }

 private:
  const ScoreListed& op_;
  const Context& context_;
  std::vector<Bank> banks_;
  BufferId input_scales_;
  BufferId norm_weights_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Join& op, Context& context) {
  return std::make_unique<JoinKernel>(op, context);
}

std::unique_ptr<Kernel> make_kernel(const ScoreListed& op, Context& context) {
  return std::make_unique<ScoreKernel>(op, context);
}

}  // namespace ridge::gpu
