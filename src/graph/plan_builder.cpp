// PlanBuilder: appends ops, finds buffers for their results, and notes the structure that its caller declares.

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "graph/dataflow.h"
#include "graph/plan.h"

namespace ridge {

PlanBuilder::PlanBuilder(const Plan& extended) : plan_{extended.buffers}, uses_(extended.buffers.size(), Use::Free) {
  for (const Slice slice : slices_crossing(extended, extended.end_of_layers())) uses_[slice.buffer] = Use::Lasting;
  // The heads' results must last, and are small.
  for (uint32_t buffer = 0; buffer < uses_.size(); ++buffer) {
    if (rows_of({buffer}) == Rows::Outputs) uses_[buffer] = Use::Lasting;
  }
}

void PlanBuilder::end_draft(Slice logits) {
  plan_.ops.emplace_back(Pick{logits});
  plan_.draft.end = next_op();
  plan_.draft.last_cached = last_cached_;
  plan_.draft.logits = logits;
}

Slice PlanBuilder::input(uint32_t width) { return lasting(width, Rows::Tokens); }

Slice PlanBuilder::embed(Matrix table, float scale) {
  const Slice output = lasting(table.columns, Rows::Tokens);
  plan_.ops.emplace_back(Embed{std::move(table), output, scale});
  return output;
}

Slice PlanBuilder::embed_prompt(Matrix table, float scale, std::optional<uint32_t> image_token) {
  const Slice output = embed(std::move(table), scale);
  std::get<Embed>(plan_.ops.back()).takes_given_rows = true;
  plan_.images = {.width = output.width, .token = image_token};
  return output;
}

std::vector<Slice> PlanBuilder::project(Slice input, std::optional<Norm> norm, std::vector<Project::Part> parts) {
  Project op{input, std::move(norm), std::move(parts), Epilogue::Store};
  op.output = temporary(op.part_offset(op.parts.size()), rows_of(input));
  std::vector<Slice> results(op.parts.size());
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = {op.output.buffer, op.part_offset(i), op.parts[i].weight.rows};
  }
  plan_.ops.emplace_back(std::move(op));
  release(input);
  return results;
}

Slice PlanBuilder::gate(Slice input, std::optional<Norm> norm, Matrix gate, Matrix up, Epilogue gating) {
  const Slice output = temporary(gate.rows, rows_of(input));
  plan_.ops.emplace_back(Project{input, std::move(norm), {{std::move(gate)}, {std::move(up)}}, gating, output});
  release(input);
  return output;
}

void PlanBuilder::add_projection(Slice sum, Slice input, Matrix weight, std::vector<float> bias) {
  plan_.ops.emplace_back(Project{input, std::nullopt, {{std::move(weight), std::move(bias)}}, Epilogue::Add, sum});
  release(input);
}

void PlanBuilder::add_mixture(Mixture op) { plan_.ops.emplace_back(std::move(op)); }

void PlanBuilder::add_normed(AddNormed op) {
  if (op.base.buffer == op.output.buffer) release(op.input);
  plan_.ops.emplace_back(std::move(op));
}

Slice PlanBuilder::attend(Attention op) {
  const Slice output = op.output = temporary(op.heads * op.head_size, rows_of(op.query));
  for (const Slice read : {op.query, op.key, op.value}) release(read);
  plan_.images.is_whole |= op.sees_whole_images;
  last_cached_ = next_op();
  plan_.ops.emplace_back(std::move(op));
  return output;
}

Slice PlanBuilder::attend_sparsely(SparseAttention op) {
  Attention& inner = op.attention;
  const Slice output = inner.output = temporary(inner.heads * inner.head_size, Rows::Tokens);
  for (const Slice read : {inner.query, inner.key, inner.value, op.index_query, op.index_key}) release(read);
  last_cached_ = next_op();
  plan_.ops.emplace_back(std::move(op));
  return output;
}

Slice PlanBuilder::attend_fully(FullAttention op) {
  const Slice output = op.output = temporary(op.heads * op.head_size, Rows::Tokens);
  for (const Slice read : {op.query, op.key, op.value}) release(read);
  plan_.ops.emplace_back(std::move(op));
  return output;
}

Slice PlanBuilder::delta_net(DeltaNet op) {
  const Slice output = op.output = temporary(op.value_heads * op.value_size, Rows::Tokens);
  for (const Slice read : {op.mixed, op.gate, op.alpha, op.beta}) release(read);
  plan_.ops.emplace_back(std::move(op));
  return output;
}

Slice PlanBuilder::join(Matrix table, Join op, const Matrix& merge) {
  const uint32_t width = table.columns;
  const Slice embedded = op.embedded = temporary(width, Rows::Tokens);
  const Slice joined = op.output = temporary(2 * op.stream.width, Rows::Tokens);
  const Slice residual = op.drafted = lasting(op.stream.width, Rows::Tokens);
  plan_.ops.emplace_back(Embed{std::move(table), embedded});
  plan_.ops.emplace_back(std::move(op));
  for (uint32_t first = 0; first < residual.width; first += width) {
    const Slice pair{joined.buffer, 2 * first, 2 * width};
    plan_.ops.emplace_back(Project{pair, std::nullopt, {{merge}}, Epilogue::Store, {residual.buffer, first, width}});
  }
  release(embedded);
  release(joined);
  return residual;
}

Slice PlanBuilder::score(ScoreListed op, Matrix fixed) {
  const uint32_t count = fixed.rows;
  const uint32_t room = std::min(kMaxListed, op.table.rows - count);
  const Slice logits = lasting(count + room, Rows::Outputs);
  const Slice products{logits.buffer, 0, round_up(count, kColumnAlignment)};
  plan_.ops.emplace_back(Project{op.input, op.norm, {{std::move(fixed)}}, Epilogue::Store, products});
  op.output = {logits.buffer, count, room};
  plan_.draft.columns = {op.fixed, room};
  plan_.ops.emplace_back(std::move(op));
  return logits;
}

Slice PlanBuilder::gather(Slice input) {
  const Slice output = lasting(input.width, Rows::Outputs);
  if (!first_head_op_) first_head_op_ = next_op();
  plan_.ops.emplace_back(Gather{input, output});
  return output;
}

Slice PlanBuilder::mean(Slice input) {
  const Slice output = lasting(input.width, Rows::Outputs);
  if (!first_head_op_) first_head_op_ = next_op();
  plan_.ops.emplace_back(Mean{input, output});
  return output;
}

Slice PlanBuilder::merge(MergeRows op) {
  const Slice output = op.output = lasting(op.input.width * (op.averages() ? 1 : op.count), Rows::Outputs);
  if (!first_head_op_) first_head_op_ = next_op();
  plan_.ops.emplace_back(std::move(op));
  return output;
}

void PlanBuilder::pick(Slice logits, float cap) {
  plan_.ops.emplace_back(Pick{logits, cap});
  plan_.logits = logits;
}

void PlanBuilder::append(Op op, std::initializer_list<Slice> read) {
  plan_.ops.push_back(std::move(op));
  for (const Slice slice : read) release(slice);
}

Plan PlanBuilder::finish() && {
  plan_.head_ops = next_op() - first_head_op_.value_or(next_op());
  for (HiddenState& state : plan_.hidden) state.op = std::min(state.op, plan_.end_of_layers());
  return std::move(plan_);
}

Slice PlanBuilder::lasting(uint32_t width, Rows rows) {
  plan_.buffers.push_back({round_up(width, kColumnAlignment), rows});
  uses_.push_back(Use::Lasting);
  return {static_cast<uint32_t>(uses_.size() - 1), 0, width};
}

Slice PlanBuilder::temporary(uint32_t width, Rows rows) {
  for (uint32_t i = 0; i < uses_.size(); ++i) {
    ActivationBuffer& buffer = plan_.buffers[i];
    if (uses_[i] != Use::Free || buffer.rows != rows) continue;
    buffer.stride = std::max(buffer.stride, round_up(width, kColumnAlignment));
    uses_[i] = Use::Temporary;
    return {i, 0, width};
  }
  const Slice slice = lasting(width, rows);
  uses_.back() = Use::Temporary;
  return slice;
}

void PlanBuilder::release(Slice slice) {
  if (uses_[slice.buffer] == Use::Temporary) uses_[slice.buffer] = Use::Free;
}

}  // namespace ridge
