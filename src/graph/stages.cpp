#include "graph/stages.h"

#include <algorithm>
#include <utility>

#include "graph/dataflow.h"

namespace ridge {
namespace {

bool parts_a_cache(const Plan& plan, uint32_t cut) {
  return std::ranges::any_of(std::span(plan.ops).subspan(cut), [cut](const Op& op) {
    const Attention* attention = attention_of(op);
    return attention != nullptr && attention->lender && *attention->lender < cut;
  });
}

// The first op after a cut that has at least so many layers before it.
uint32_t op_after(const Plan& plan, uint32_t layers) {
  if (layers == 0) return 0;
  for (; layers < plan.layers.size(); ++layers) {
    if (!parts_a_cache(plan, plan.layers[layers])) return plan.layers[layers];
  }
  return plan.end_of_layers();
}

class StagedProgram final : public BlockingProgram {
 public:
  StagedProgram(const Plan& plan, std::vector<Stage> stages, std::span<Backend* const> backends,
                const LoadOptions& options)
      : stages_(std::move(stages)) {
    for (size_t i = 0; i < stages_.size(); ++i) {
      const Stage& stage = stages_[i];
      if (stage.plan.ops.empty()) continue;
      parts_.push_back({backends[i]->load(stage.plan, stage.options(options)), stage.first_op,
                        slices_crossing(plan, stage.first_op)});
    }
  }

  std::vector<KernelTime> run_timed(const Batch& batch) override {
    std::vector<KernelTime> times;
    pass_through(batch, [&](const Part& part, const Batch& share) {
      for (KernelTime& time : part.program->run_timed(share)) times.emplace_back(std::move(time)).op += part.first_op;
    });
    return times;
  }

  void read(Slice slice, uint32_t first_row, std::span<float> values) override {
    parts_.back().program->read(slice, first_row, values);
  }

  void write(Slice slice, uint32_t first_row, std::span<const float> values) override {
    for (const Part& part : parts_) part.program->write(slice, first_row, values);
  }

  void copy_slot(uint32_t from, uint32_t to) override {
    for (const Part& part : parts_) part.program->copy_slot(from, to);
  }

  void copy_page(uint32_t from, uint32_t to) override {
    for (const Part& part : parts_) part.program->copy_page(from, to);
  }

  size_t state_bytes(StatePart kind) const override {
    size_t bytes = 0;
    for (const Part& part : parts_) bytes += part.program->state_bytes(kind);
    return bytes;
  }

  void read_state(StatePart kind, uint32_t index, std::byte* bytes) override {
    for (const Part& part : parts_) {
      const size_t size = part.program->state_bytes(kind);
      if (size > 0) part.program->read_state(kind, index, bytes);
      bytes += size;
    }
  }

  void write_state(StatePart kind, uint32_t index, const std::byte* bytes) override {
    for (const Part& part : parts_) {
      const size_t size = part.program->state_bytes(kind);
      if (size > 0) part.program->write_state(kind, index, bytes);
      bytes += size;
    }
  }

  std::optional<OffloadReport> offload() const override { return parts_.back().program->offload(); }
  std::optional<uint64_t> limit_memory(uint64_t bytes) override { return parts_.back().program->limit_memory(bytes); }

  void poison() override {
    for (const Part& part : parts_) part.program->poison();
  }

 private:
  struct Part {
    std::unique_ptr<Program> program;
    uint32_t first_op = 0;
    std::vector<Slice> inherited;  // from the part before, which passes on what earlier ones wrote
  };

  std::vector<Candidates> execute(const Batch& batch) override {
    std::vector<Candidates> found;
    pass_through(batch, [&](const Part& part, const Batch& share) { found = part.program->run(share); });
    return found;
  }

  // Calls `run` for each part that the batch's pass involves, once the part has its input.
  template <class Run>
  void pass_through(const Batch& batch, const Run& run) {
    const bool reads_tokens = batch.pass == Pass::Read || batch.pass == Pass::Verify;
    if (reads_tokens || batch.pass == Pass::Keep) {
      const Batch without_outputs{
          .tokens = batch.tokens, .spans = batch.spans, .pass = batch.pass, .embeddings = batch.embeddings};
      for (size_t i = 0; i + 1 < parts_.size(); ++i) {
        run(parts_[i], without_outputs);
        if (reads_tokens) hand_over(parts_[i], parts_[i + 1], batch.tokens.size());
      }
    }
    run(parts_.back(), batch);
  }

  void hand_over(const Part& from, const Part& to, size_t rows) {
    for (const Slice slice : to.inherited) {
      values_.resize(rows * slice.width);
      from.program->read(slice, 0, values_);
      to.program->write(slice, 0, values_);
    }
  }

  std::vector<Stage> stages_;
  std::vector<Part> parts_;
  std::vector<float> values_;
};

}  // namespace

LoadOptions Stage::options(LoadOptions whole) const {
  for (auto& [op, choices] : std::exchange(whole.chosen_variants, {})) {
    if (op >= first_op && op - first_op < plan.ops.size()) whole.chosen_variants[op - first_op] = std::move(choices);
  }
  return whole;
}

std::vector<Stage> cut_into_stages(const Plan& plan, std::span<const uint32_t> cuts) {
  std::vector<Stage> stages;
  uint32_t first = 0;
  for (size_t i = 0; i <= cuts.size(); ++i) {
    const uint32_t end = i < cuts.size() ? op_after(plan, cuts[i]) : plan.ops.size();
    stages.push_back({plan.subset([&](uint32_t op) { return op >= first && op < end; }), first});
    first = end;
  }
  return stages;
}

std::unique_ptr<Program> load_stages(const Plan& plan, std::span<const uint32_t> cuts,
                                     std::span<Backend* const> backends, const LoadOptions& options) {
  return std::make_unique<StagedProgram>(plan, cut_into_stages(plan, cuts), backends, options);
}

}  // namespace ridge
