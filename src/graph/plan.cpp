#include "graph/plan.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace ridge {

std::span<const Op> Plan::trunk() const {
  return {ops.begin(), std::ranges::find_if(ops, [](const Op& op) { return std::holds_alternative<Gather>(op); })};
}

std::span<const Op> Plan::head() const { return std::span(ops).subspan(trunk().size()); }

Slice Plan::logits() const { return std::get<Pick>(ops.back()).logits; }

StateSize Plan::state() const {
  StateSize total;
  for (const Op& op : ops) {
    const StateSize size = state_size(op);
    total.paged_bytes_per_token += size.paged_bytes_per_token;
    total.recurrent_bytes_per_slot += size.recurrent_bytes_per_slot;
  }
  return total;
}

double Plan::bits_per_weight() const {
  double bits = 0;
  double weights = 0;
  for (const Op& op : trunk()) {
    const WeightWork work = weight_work(op, 1);
    bits += 8 * work.bytes;
    weights += work.operations / 2;
  }
  return weights == 0 ? 0 : bits / weights;
}

Slice PlanBuilder::input(uint32_t width) { return lasting(width, Rows::Tokens); }

Slice PlanBuilder::embed(Matrix table) {
  const Slice output = lasting(table.columns, Rows::Tokens);
  plan_.ops.emplace_back(Embed{std::move(table), output});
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

Slice PlanBuilder::gate(Slice input, std::optional<Norm> norm, Matrix gate, Matrix up) {
  const Slice output = temporary(gate.rows, rows_of(input));
  plan_.ops.emplace_back(
      Project{input, std::move(norm), {{std::move(gate)}, {std::move(up)}}, Epilogue::SiluGated, output});
  release(input);
  return output;
}

void PlanBuilder::add_projection(Slice sum, Slice input, Matrix weight) {
  plan_.ops.emplace_back(Project{input, std::nullopt, {{std::move(weight)}}, Epilogue::Add, sum});
  release(input);
}

void PlanBuilder::add_mixture(Mixture op) { plan_.ops.emplace_back(std::move(op)); }

Slice PlanBuilder::attend(Attention op) {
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

Slice PlanBuilder::gather(Slice input) {
  const Slice output = lasting(input.width, Rows::Outputs);
  plan_.ops.emplace_back(Gather{input, output});
  return output;
}

void PlanBuilder::pick(Slice logits) { plan_.ops.emplace_back(Pick{logits}); }

Plan PlanBuilder::finish() && { return std::move(plan_); }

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
