// The two ops that only a draft head has: join and score.

#include "backend/gpu/params/draft.h"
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
    const params::Join kernel{.constants = {.quads = op_.embedded.width / 4,
                                            .joins = !keeps,
                                            .moves_slot = keeps || shape.pass == Pass::Read,
                                            .from_draft = from_draft,
                                            .own_norm = own.has_value()},
                              .buffers = {.spans = context_.batch.spans_of(shape.pass),
                                          .rows = context_.batch.rows,
                                          .embedded_sources = context_.buffer(op_.embedded),
                                          .hidden_sources = context_.buffer(hidden),
                                          .norm_weights = from_draft ? drafted_norms_ : stream_norms_,
                                          .slots = slots_,
                                          .results = context_.buffer(op_.output)},
                              .arguments = {.embedded = context_.view(op_.embedded),
                                            .hidden = context_.view(hidden),
                                            .result = context_.view(op_.output),
                                            .embedding_epsilon = op_.embedding_norm.epsilon,
                                            .own_epsilon = epsilon_of(own),
                                            .hidden_epsilon = op_.hidden_norm.epsilon}};
    const Launch launch{
        .shader = "join", .threads = 512, .groups = {keeps ? shape.spans : shape.rows, op_.streams(), 1}};
    add_dispatch(dispatches, dispatch_of(launch, kernel));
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
      const params::ScoreListed kernel{.constants = {.bank = bank.constants(),
                                                     .prerotated = info(op_.table.type).rotated,
                                                     .scaled = op_.table.input_scales != nullptr},
                                       .buffers = {.bank = bank.buffer,
                                                   .outputs = context_.batch.outputs,
                                                   .listed = context_.batch.listed,
                                                   .input_scales = input_scales_,
                                                   .all_tables = context_.code_tables,
                                                   .sources = context_.buffer(op_.input),
                                                   .norm_weights = norm_weights_,
                                                   .results = context_.buffer(op_.output)},
                                       .arguments = {.bank = bank.arguments(),
                                                     .source = context_.view(op_.input),
                                                     .result = context_.view(op_.output),
                                                     .normed = op_.norm.has_value(),
                                                     .epsilon = epsilon_of(op_.norm)}};
      const Launch launch{.shader = "score", .threads = 128, .groups = {op_.output.width, shape.outputs, 1}};
      add_dispatch(dispatches, dispatch_of(launch, kernel));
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
