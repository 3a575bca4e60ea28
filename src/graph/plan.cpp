#include "graph/plan.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace ridge {

std::span<const Op> Plan::trunk() const {
  return {ops.begin(), std::ranges::find_if(ops, [](const Op& op) { return std::holds_alternative<Gather>(op); })};
}

std::span<const Op> Plan::head() const { return std::span(ops).subspan(trunk().size()); }

DraftOps Plan::draft() const {
  const auto next = [&]<class Kind>(uint32_t from) -> uint32_t {
    while (from < ops.size() && !std::holds_alternative<Kind>(ops[from])) ++from;
    return from;
  };
  const uint32_t join = next.operator()<Join>(0);
  if (join == ops.size()) return {};
  const uint32_t attention = std::min(next.operator()<Attention>(join), next.operator()<SparseAttention>(join));
  return {join - 1, attention, next.operator()<Pick>(join) + 1};
}

std::vector<uint32_t> Plan::ops_of(Pass pass) const {
  const DraftOps drafting = draft();
  const size_t own_head = drafting.empty() ? trunk().size() : drafting.end;
  const auto takes_part = [&](uint32_t op) {
    switch (pass) {
      case Pass::Keep:
        // Other ops' slots are rings, in which the rejected rows do no harm.
        return std::holds_alternative<DeltaNet>(ops[op]) || std::holds_alternative<Join>(ops[op]);
      case Pass::Head:
        return op >= own_head;
      case Pass::Pick:
        return op + 1 == ops.size();
      case Pass::FirstDraft:
      case Pass::NextDraft:
        return op >= drafting.first && op < drafting.end;
      default:
        return op <= drafting.attention || op >= drafting.end;
    }
  };
  std::vector<uint32_t> indices;
  for (uint32_t op = 0; op < ops.size(); ++op) {
    if (takes_part(op)) indices.push_back(op);
  }
  return indices;
}

bool Plan::only_appends(uint32_t op, Pass pass) const {
  if (attention_of(ops[op]) == nullptr || (pass != Pass::Read && pass != Pass::Verify)) return false;
  const DraftOps drafting = draft();
  return !drafting.empty() && op == drafting.attention;
}

uint32_t Plan::cache_owner(uint32_t op) const {
  const uint32_t window = std::get<Attention>(ops[op]).window;
  for (;; --op) {
    const auto* attention = std::get_if<Attention>(&ops.at(op));
    if (attention != nullptr && attention->window == window && !attention->borrows) return op;
  }
}

Slice Plan::logits() const { return std::get<Pick>(ops.back()).logits; }

Slice Plan::draft_logits() const { return std::get<Pick>(ops[draft().end - 1]).logits; }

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
  // A draft head does not count, so that it cannot change the model's arithmetic.
  for (const Op& op : draft().empty() ? trunk() : trunk().first(draft().first)) {
    const WeightWork work = weight_work(op, 1);
    bits += 8 * work.bytes;
    weights += work.operations / 2;
  }
  return weights == 0 ? 0 : bits / weights;
}

Slice PlanBuilder::input(uint32_t width) { return lasting(width, Rows::Tokens); }

Slice PlanBuilder::embed(Matrix table, float scale) {
  const Slice output = lasting(table.columns, Rows::Tokens);
  plan_.ops.emplace_back(Embed{std::move(table), output, scale});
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

void PlanBuilder::add_projection(Slice sum, Slice input, Matrix weight) {
  plan_.ops.emplace_back(Project{input, std::nullopt, {{std::move(weight)}}, Epilogue::Add, sum});
  release(input);
}

void PlanBuilder::add_mixture(Mixture op) { plan_.ops.emplace_back(std::move(op)); }

void PlanBuilder::add_normed(AddNormed op) {
  if (op.base.buffer == op.output.buffer) release(op.input);
  plan_.ops.emplace_back(std::move(op));
}

Slice PlanBuilder::attend(Attention op) {
  const Slice output = op.output = temporary(op.heads * op.head_size, Rows::Tokens);
  for (const Slice read : {op.query, op.key, op.value}) release(read);
  plan_.ops.emplace_back(std::move(op));
  return output;
}

Slice PlanBuilder::attend_sparsely(SparseAttention op) {
  Attention& inner = op.attention;
  const Slice output = inner.output = temporary(inner.heads * inner.head_size, Rows::Tokens);
  for (const Slice read : {inner.query, inner.key, inner.value, op.index_query, op.index_key}) release(read);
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
  plan_.ops.emplace_back(std::move(op));
  return logits;
}

Slice PlanBuilder::gather(Slice input) {
  const Slice output = lasting(input.width, Rows::Outputs);
  plan_.ops.emplace_back(Gather{input, output});
  return output;
}

void PlanBuilder::pick(Slice logits, float cap) { plan_.ops.emplace_back(Pick{logits, cap}); }

void PlanBuilder::append(Op op, std::initializer_list<Slice> read) {
  plan_.ops.push_back(std::move(op));
  for (const Slice slice : read) release(slice);
}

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
