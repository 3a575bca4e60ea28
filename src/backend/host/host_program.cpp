#include "backend/host/host_program.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <limits>
#include <utility>

#include "backend/host/add_normed.h"
#include "backend/host/block_ops.h"
#include "backend/host/draft_ops.h"
#include "backend/host/draft_run.h"
#include "backend/host/encoder_ops.h"
#include "backend/host/sparse_attention.h"
#include "backend/host/stream_ops.h"
#include "backend/host/tower_ops.h"
#include "format/codecs.h"
#include "graph/drafting.h"
#include "graph/ngrams.h"

namespace ridge {

HostProgram::HostProgram(const Plan& plan, const Capacity& capacity)
    : plan_(plan), capacity_(capacity), memory_(plan, capacity), journal_(plan, capacity), caches_(plan, capacity) {}

struct HostProgram::Runner {
  HostProgram& program;
  const Batch& batch;
  Step step;
  std::vector<Candidates> picked;

  void operator()(const Embed& op) { program.embed(op, step, batch); }
  void operator()(const Project& op) { program.project(op, step); }
  void operator()(const Attention& op) {
    program.caches_.run(op, step, [&](const Step& cached) { program.attend(op, cached); });
  }
  void operator()(const AddNormed& op) const { add_normed(op, step); }
  void operator()(const DeltaNet& op) { program.journaled_delta_net(op, step); }
  void operator()(const Mixture& op) { program.mix_experts(op, step); }
  void operator()(const Gather& op) { program.gather(op, step); }
  void operator()(const Pick& op) { picked = program.pick(op, step); }
  void operator()(const Join& op) const { join(op, step); }
  void operator()(const ScoreListed& op) const { score(op, step); }
  void operator()(const Tap& op) const { tap(op, step); }
  void operator()(const BlockConvolution& op) const { convolve_block(op, step); }
  void operator()(const ChainLink& op) const { link_chain(op, step); }
  void operator()(const Spread& op) { compute(op, step, program.threads()); }
  void operator()(const Silu& op) { compute(op, step, program.threads()); }
  void operator()(const Blend& op) { compute(op, step, program.threads()); }
  void operator()(const NgramMix& op) { compute(op, step, program.threads()); }
  void operator()(const SparseAttention& op) { compute(op, step, program.threads()); }
  void operator()(const AddPositions& op) const { add_positions(op, step, batch.tokens); }
  void operator()(const LayerNorm& op) { program.layer_norm(op, step); }
  void operator()(const Activate& op) { program.activate(op, step); }
  void operator()(const FullAttention& op) { program.attend_fully(op, step); }
  void operator()(const Mean& op) const { take_means(op, step); }
  void operator()(const TurnHeads& op) { compute(op, step, program.threads()); }
  void operator()(const Clamp& op) { compute(op, step, program.threads()); }
  void operator()(const MergeRows& op) { compute(op, step, program.threads()); }
  void operator()(const NgramEmbed& op) const {
    const RowView output = step.memory.rows(op.output);
    look_up_ngrams(op, batch, output.first, output.stride);
  }
};

std::vector<Candidates> HostProgram::run_batch(const Batch& batch, std::vector<KernelTime>* times) {
  if (batch.pass == Pass::Block && plan_.block.chain > 0) {
    // Of a draft head's run, only the tokens apply: the spans stay where they are.
    return run_drafts(plan_.block.columns, batch, [&, link = batch, draft = 0U](const Batch& next) mutable {
      link.tokens = next.tokens;
      return run_ops(link, times, draft++);
    });
  }
  if (batch.pass != Pass::FirstDraft || most_drafts(batch) == 0) return run_ops(batch, times);
  return run_drafts(plan_.draft.columns, batch, [&](const Batch& pass) { return run_ops(pass, times); });
}

std::vector<Candidates> HostProgram::run_ops(const Batch& batch, std::vector<KernelTime>* times, uint32_t draft) {
  using Clock = std::chrono::steady_clock;
  require_room(batch, capacity_);
  Runner runner{*this, batch, {memory_, 0, 0, batch.spans, batch.outputs, batch.pass}};
  runner.step.draft = draft;
  const size_t trunk_ops = plan_.trunk().size();
  for (const uint32_t op : plan_.ops_of(batch.pass, draft, batch.ops)) {
    runner.step.op = op;
    const bool on_block = batch.pass == Pass::Block && draft == 0 && !std::holds_alternative<Pick>(plan_.ops[op]);
    runner.step.rows = op < trunk_ops || on_block ? batch.tokens.size() : batch.outputs.size();
    runner.step.only_appends = plan_.only_appends(op, batch.pass);
    if (runner.step.rows == 0) continue;
    const Clock::time_point start = times != nullptr ? Clock::now() : Clock::time_point();
    std::visit(runner, plan_.ops[op]);
    if (times == nullptr) continue;
    const std::chrono::duration<double> taken = Clock::now() - start;
    times->push_back({op, std::string(variant_of(op)), std::string(op_name(plan_.ops[op])), taken.count()});
  }
  return std::move(runner.picked);
}

std::vector<KernelTime> HostProgram::run_timed(const Batch& batch) {
  std::vector<KernelTime> times;
  run_batch(batch, &times);
  return times;
}

void HostProgram::read(Slice slice, uint32_t first_row, std::span<float> values) {
  const RowView rows = memory_.rows(slice);
  for (size_t row = 0; row < values.size() / slice.width; ++row) {
    std::copy_n(rows[first_row + row], slice.width, &values[row * slice.width]);
  }
}

void HostProgram::write(Slice slice, uint32_t first_row, std::span<const float> values) {
  const RowView rows = memory_.rows(slice);
  for (size_t row = 0; row < values.size() / slice.width; ++row) {
    std::copy_n(&values[row * slice.width], slice.width, rows[first_row + row]);
  }
}

void HostProgram::read_state(StatePart part, uint32_t index, std::byte* bytes) {
  std::ranges::copy(memory_.state(part, index), bytes);
}

void HostProgram::write_state(StatePart part, uint32_t index, const std::byte* bytes) {
  std::copy_n(bytes, state_bytes(part), memory_.state(part, index).begin());
}

void HostProgram::journaled_delta_net(const DeltaNet& op, Step step) {
  std::vector<Span> kept;
  if (step.pass == Pass::Verify) journal_.record(op, step);
  if (step.pass == Pass::Keep) {
    kept = journal_.restore(op, step);
    step.spans = kept;
  }
  delta_net(op, step);
}

void HostProgram::embed(const Embed& op, const Step& step, const Batch& batch) {
  const RowView output = memory_.rows(op.output);
  for (uint32_t row = 0; row < step.rows; ++row) {
    const std::span values(output[row], op.table.columns);
    decode_row(op.table, batch.tokens[row], values);
    for (float& value : values) value *= op.scale;
  }
  if (!op.takes_given_rows) return;
  for (const GivenRows& given : batch.embeddings) write(op.output, given.first_row, given.values);
}

void HostProgram::gather(const Gather& op, const Step& step) {
  const RowView input = memory_.rows(op.input);
  const RowView output = memory_.rows(op.output);
  for (uint32_t row = 0; row < step.rows; ++row) std::copy_n(input[step.outputs[row].row], op.input.width, output[row]);
}

void adjust_logits(const Output& output, std::span<float> logits) {
  for (const auto& [token, penalty, bias] : output.adjustments) {
    logits[token] = (logits[token] > 0 ? logits[token] / penalty : logits[token] * penalty) + bias;
  }
  if (output.mask.empty()) return;
  constexpr float kBarred = -std::numeric_limits<float>::infinity();
  for (size_t word = 0; word * 32 < logits.size(); ++word) {
    const std::span group = logits.subspan(word * 32, std::min<size_t>(32, logits.size() - word * 32));
    const uint32_t allowed = word < output.mask.size() ? output.mask[word] : 0;
    if (allowed == 0) {
      std::ranges::fill(group, kBarred);
      continue;
    }
    for (uint32_t barred = ~allowed; barred != 0; barred &= barred - 1) {
      if (const size_t bit = std::countr_zero(barred); bit < group.size()) group[bit] = kBarred;
    }
  }
}

bool ranks_before(const Candidate& a, const Candidate& b) {
  if (std::isnan(a.logit) != std::isnan(b.logit)) return std::isnan(b.logit);
  return a.logit > b.logit || (!(a.logit < b.logit) && a.token < b.token);
}

}  // namespace ridge
