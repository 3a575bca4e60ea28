#include "tune/check.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "base/arithmetic.h"
#include "format/scattered.h"
#include "graph/kv_modes.h"
#include "tune/row_error.h"

namespace ridge {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// The reference is far too slow for whole products. It computes a sample of the columns, for one period of the rows.
class SampledProjection {
 public:
  SampledProjection(const Trial& trial, const Project& op);

  // Candidates share their outputs, so what is to be compared is first overwritten.
  void clear(Program& program, uint32_t rows) const;
  double error(Program& program, uint32_t rows) const;

 private:
  static constexpr uint32_t kBand = 48;
  static constexpr uint32_t kSpreadColumns = 64;
  static constexpr uint32_t kTallestBand = 256;
  static constexpr float kAddend = 0.25F;

  struct Window {
    Slice slice;
    uint32_t first_row;
    uint32_t rows;
  };

  Project::Part sample_part(size_t index);

  // The last rows across all columns, and the first columns down many rows.
  std::vector<Window> windows(uint32_t rows) const;

  const Project& op_;
  uint32_t period_;
  uint32_t sample_width_ = 0;
  std::vector<std::pair<uint32_t, uint32_t>> columns_;  // of the op's output, rising, and of the sample
  std::vector<float> expected_;
};

SampledProjection::SampledProjection(const Trial& trial, const Project& op) : op_(op), period_(trial.period()) {
  Project sample{.input = {.buffer = 0, .width = op.input.width}, .norm = op.norm, .epilogue = op.epilogue};
  for (size_t i = 0; i < op.parts.size(); ++i) sample.parts.push_back(sample_part(i));
  sample.output = {.buffer = 1, .width = op.epilogue == Epilogue::Store ? sample_width_ : sample.parts[0].weight.rows};
  const Plan plan{.buffers = {{.stride = trial.plan().buffers[op.input.buffer].stride}, {.stride = sample_width_}},
                  .ops = {sample}};
  sample_width_ = sample.output.width;

  const std::unique_ptr<Backend> reference = make_reference_backend();
  const std::unique_ptr<Program> program = reference->load(plan, {.capacity = {.rows = period_, .context = period_}});
  program->write(sample.input, 0, trial.input_values(op.input.width));
  program->write(sample.output, 0, std::vector(size_t{period_} * sample_width_, kAddend));
  program->run({.tokens = std::vector<uint32_t>(period_), .spans = {{.rows = period_}}});
  expected_ = read_rows(*program, sample.output, 0, period_);
}

Project::Part SampledProjection::sample_part(size_t index) {
  const auto& [weight, bias] = op_.parts[index];
  std::vector<uint32_t> rows;
  Project::Part sample;
  // An odd step reaches every position within a tile.
  const uint32_t step = weight.rows / kSpreadColumns | 1;
  for (uint32_t row = 0; row < weight.rows; ++row) {
    if (row >= kBand && row % step != 0 && row + 1 != weight.rows) continue;
    if (index == 0 || op_.epilogue == Epilogue::Store) {
      columns_.emplace_back(op_.part_offset(index) + row, sample_width_ + rows.size());
    }
    rows.push_back(row);
    if (!bias.empty()) sample.bias.push_back(bias[row]);
  }
  sample.weight = picked_rows(weight, std::move(rows));
  sample_width_ += round_up(sample.weight.rows, kColumnAlignment);
  return sample;
}

std::vector<SampledProjection::Window> SampledProjection::windows(uint32_t rows) const {
  const uint32_t last_rows = std::min(rows, period_);
  std::vector<Window> all{{.slice = op_.output, .first_row = rows - last_rows, .rows = last_rows}};
  const Slice band{
      .buffer = op_.output.buffer, .offset = op_.output.offset, .width = std::min(kBand, op_.parts[0].weight.rows)};
  if (rows > last_rows)
    all.push_back({.slice = band, .first_row = 0, .rows = std::min(rows - last_rows, kTallestBand)});
  return all;
}

void SampledProjection::clear(Program& program, uint32_t rows) const {
  const float blank = op_.epilogue == Epilogue::Add ? kAddend : kNan;
  for (const Window& window : windows(rows)) {
    program.write(window.slice, window.first_row, std::vector(size_t{window.rows} * window.slice.width, blank));
  }
}

double SampledProjection::error(Program& program, uint32_t rows) const {
  double worst = 0;
  for (const Window& window : windows(rows)) {
    const std::vector<float> values = read_rows(program, window.slice, window.first_row, window.rows);
    for (size_t row = 0; row < window.rows; ++row) {
      const float* expected = &expected_[(window.first_row + row) % period_ * sample_width_];
      RowError error;
      for (const auto& [column, sampled] : columns_) {
        if (column < window.slice.width) error.add(values[row * window.slice.width + column], expected[sampled]);
      }
      worst = std::max(worst, error.value());
    }
  }
  return worst;
}

// For products with weights, whose kernels depend on the batch size. The first check is of one small batch and one
// large.
class ProductCheck : public Check {
 public:
  ProductCheck(const Trial& trial, uint32_t small_batch) : trial_(trial), small_batch_(small_batch) {}

  std::vector<Batch> first_batches() const final {
    return {trial_.batch(small_batch_), trial_.batch(kLargestCheckedBatch)};
  }

  std::vector<double> first_errors(Program& program) const final {
    std::vector<double> errors = errors_at(program, small_batch_);
    std::ranges::transform(errors, errors_at(program, kLargestCheckedBatch), errors.begin(), std::ranges::max);
    return errors;
  }

  // Operands of 11 bits are off by 0.0004, those of 8 bits by 0.015, and those of 4 by 0.1. A gated row's few large
  // values triple that. A row that is missing or misplaced is off by 1 or more.
  double tolerance(Precision precision) const final {
    return precision == Precision::Exact ? 0.005 : precision == Precision::Fast ? 0.1 : 0.6;
  }

 protected:
  const Trial& trial() const { return trial_; }

 private:
  const Trial& trial_;
  uint32_t small_batch_;
};

class ProjectionCheck final : public ProductCheck {
 public:
  explicit ProjectionCheck(const Trial& trial) : ProductCheck(trial, kSmallBatch) {
    for (size_t group = 0; group < trial.groups(); ++group) {
      samples_.emplace_back(trial, std::get<Project>(trial.plan().ops[trial.members(group)[0]]));
    }
  }

  std::vector<double> errors_at(Program& program, uint32_t rows) const override {
    const auto runs = [&](size_t group) {
      return rows <= kMostTrialOutputs || trial().members(group)[0] < trial().plan().trunk().size();
    };
    for (size_t group = 0; group < samples_.size(); ++group) {
      if (runs(group)) samples_[group].clear(program, rows);
    }
    program.run(trial().batch(rows));
    std::vector<double> errors(samples_.size());
    for (size_t group = 0; group < samples_.size(); ++group) {
      if (runs(group)) errors[group] = samples_[group].error(program, rows);
    }
    return errors;
  }

 private:
  static constexpr uint32_t kSmallBatch = 7;

  std::vector<SampledProjection> samples_;
};

// The reference computes a few tokens, which every batch repeats.
class MixtureCheck final : public ProductCheck {
 public:
  explicit MixtureCheck(const Trial& trial) : ProductCheck(trial, kTokens) {
    Plan firsts{.buffers = trial.plan().buffers};
    for (size_t group = 0; group < trial.groups(); ++group)
      ops_.push_back(&std::get<Mixture>(trial.plan().ops[trial.members(group)[0]]));
    for (const Mixture* op : ops_) firsts.ops.emplace_back(*op);
    const std::unique_ptr<Backend> reference = make_reference_backend();
    expected_ = results(*reference->load(firsts, {.capacity = trial.capacity(kTokens)}), kTokens);
  }

  std::vector<double> errors_at(Program& program, uint32_t rows) const override {
    const std::vector<std::vector<float>> actual = results(program, rows);
    trial().write_inputs(program, rows);
    std::vector<double> errors(ops_.size());
    for (size_t group = 0; group < errors.size(); ++group)
      errors[group] = worst_row_error(actual[group], expected_[group], ops_[group]->output.width);
    return errors;
  }

 private:
  static constexpr uint32_t kTokens = 3;

  std::vector<std::vector<float>> results(Program& program, uint32_t rows) const {
    for (const Mixture* op : ops_) {
      const std::vector<float>& values = trial().input_values(op->input.width);
      std::vector<float> inputs;
      inputs.reserve(size_t{rows} * op->input.width);
      for (size_t row = 0; row < rows; ++row) {
        const std::span token = std::span(values).subspan(row % kTokens * op->input.width, op->input.width);
        inputs.insert(inputs.end(), token.begin(), token.end());
      }
      program.write(op->input, 0, inputs);
      program.write(op->output, 0, std::vector<float>(size_t{rows} * op->output.width));
    }
    program.run(trial().batch(rows));
    std::vector<std::vector<float>> all(ops_.size());
    std::ranges::transform(ops_, all.begin(),
                           [&](const Mixture* op) { return read_rows(program, op->output, 0, rows); });
    return all;
  }

  std::vector<const Mixture*> ops_;
  std::vector<std::vector<float>> expected_;
};

// Attention and the delta rule: a short sequence from its start, in steps that carry state between them. With a window,
// the sequence goes on until the cache's ring is full, and is compared again there.
class SequenceCheck final : public Check {
 public:
  explicit SequenceCheck(const Trial& trial) : trial_(trial), firsts_{.buffers = trial.plan().buffers} {
    for (size_t group = 0; group < trial.groups(); ++group) {
      const Op& op = firsts_.ops.emplace_back(trial.plan().ops[trial.members(group)[0]]);
      const Attention* attention = attention_of(op);
      outputs_.push_back(attention != nullptr ? attention->output : std::get<DeltaNet>(op).output);
      if (attention != nullptr) ring_tokens_ = std::max(ring_tokens_, attention->ring_pages() * kPageTokens);
    }
    for (const uint32_t rows : {70, 1, 33, 2}) add_step(rows, true);
    if (ring_tokens_ > 0) add_steps_round_the_ring();
    expected_.push_back(reference_results(0));
  }

  std::vector<Batch> first_batches() const override {
    std::vector<Batch> batches(steps_.size());
    std::ranges::transform(steps_, batches.begin(), &Step::batch);
    return batches;
  }

  // In a coarse KV mode a key may round either way, which can move a row as far as a fault would. That is rare, so a
  // variant fails only if it is off with each of several draws of the inputs.
  std::vector<double> first_errors(Program& program) const override {
    std::vector<double> errors = errors_from(program, expected_[0]);
    const uint32_t draws = info(kv_mode_of(firsts_)).has_levels() ? 3 : 1;
    for (uint32_t draw = 1; draw < draws && std::ranges::max(errors) > tolerance(Precision::Exact); ++draw) {
      if (draw == expected_.size()) expected_.push_back(reference_results(draw));
      trial_.write_inputs(program, kLargestCheckedBatch, draw);
      std::ranges::transform(errors, errors_from(program, expected_[draw]), errors.begin(),
                             [](double last, double now) { return std::isfinite(last) ? std::min(last, now) : last; });
      trial_.write_inputs(program, kLargestCheckedBatch);
    }
    return errors;
  }

  std::vector<double> errors_at(Program& /*program*/, uint32_t /*rows*/) const override {
    return std::vector<double>(outputs_.size());
  }

  // Leaving out one of the sequence's hundred keys gives an error of 0.1.
  double tolerance(Precision precision) const override { return precision == Precision::Exact ? 0.02 : 0.05; }

 private:
  using Results = std::vector<std::vector<float>>;  // by group

  // The first token's result is proportional to the product of its query and key. With one key head that can cancel in
  // the whole row, while the rounding errors keep their usual size. So a row counts as at least this share of the
  // median.
  static constexpr double kLeastDeltaRow = 0.25;

  struct Step {
    Batch batch;
    bool compared;
  };

  void add_step(uint32_t rows, bool compared) {
    steps_.push_back({.batch = trial_.batch_at(rows, length_), .compared = compared});
    length_ += rows;
  }

  // Fills the ring, then compares one step that is too long to be appended in place, and one that is not.
  void add_steps_round_the_ring() {
    constexpr uint32_t kLongStep = kPageTokens + 6;
    const uint32_t end = std::min(ring_tokens_, trial_.capacity(kLargestCheckedBatch).context - kLongStep - 1);
    while (length_ < end) add_step(std::min(kLargestCheckedBatch, end - length_), false);
    for (const uint32_t rows : {kLongStep, 1U}) add_step(rows, true);
  }

  // The plain loops would take seconds to fill a window.
  Results reference_results(uint32_t draw) const {
    const std::unique_ptr<Backend> reference = ring_tokens_ > 0 ? make_cpu_backend(0) : make_reference_backend();
    const std::unique_ptr<Program> program =
        reference->load(firsts_, {.capacity = trial_.capacity(kLargestCheckedBatch), .precision = Precision::Exact});
    trial_.write_inputs(*program, kLargestCheckedBatch, draw);
    return results(*program);
  }

  std::vector<double> errors_from(Program& program, const Results& expected) const {
    const Results actual = results(program);
    std::vector<double> errors(outputs_.size());
    for (size_t group = 0; group < errors.size(); ++group) {
      const bool is_delta = std::holds_alternative<DeltaNet>(firsts_.ops[group]);
      errors[group] =
          worst_row_error(actual[group], expected[group], outputs_[group].width, is_delta ? kLeastDeltaRow : 0);
    }
    return errors;
  }

  Results results(Program& program) const {
    Results all(outputs_.size());
    for (const auto& [batch, compared] : steps_) {
      if (!compared) {
        program.run(batch);
        continue;
      }
      const uint32_t rows = batch.spans[0].rows;
      for (const Slice output : outputs_) program.write(output, 0, std::vector(size_t{rows} * output.width, kNan));
      program.run(batch);
      for (size_t group = 0; group < all.size(); ++group) {
        const std::vector<float> values = read_rows(program, outputs_[group], 0, rows);
        all[group].insert(all[group].end(), values.begin(), values.end());
      }
    }
    return all;
  }

  const Trial& trial_;
  Plan firsts_;
  std::vector<Slice> outputs_;
  uint32_t ring_tokens_ = 0;  // of the longest window
  uint32_t length_ = 0;
  std::vector<Step> steps_;
  mutable std::vector<Results> expected_;  // by draw, as far as they were needed
};

}  // namespace

std::unique_ptr<Check> make_check(const Trial& trial) {
  const Op& op = trial.plan().ops[trial.members(0)[0]];
  if (std::holds_alternative<Project>(op)) return std::make_unique<ProjectionCheck>(trial);
  if (std::holds_alternative<Mixture>(op)) return std::make_unique<MixtureCheck>(trial);
  return std::make_unique<SequenceCheck>(trial);
}

}  // namespace ridge
