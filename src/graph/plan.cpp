#include "graph/plan.h"

#include <algorithm>

#include "base/error.h"

namespace ridge {

uint32_t Plan::end_of_layers() const {
  if (!block.empty()) return block.first_feeding;
  return draft.empty() ? trunk().size() : draft.first;
}

uint32_t Plan::start_of_head() const {
  if (!block.empty()) return block.end;
  return draft.empty() ? trunk().size() : draft.end;
}

bool Plan::belongs_to_drafter(uint32_t op) const { return op >= end_of_layers() && op < start_of_head(); }

std::vector<uint32_t> Plan::ops_of(Pass pass, uint32_t draft_number, OpRange range) const {
  const auto takes_part = [&](uint32_t op) {
    switch (pass) {
      case Pass::Keep:
        return waits_for_keep(ops[op]);
      case Pass::Head:
        return op >= start_of_head();
      case Pass::Pick:
        return op + 1 == ops.size();
      case Pass::FirstDraft:
      case Pass::NextDraft:
        return op >= draft.first && op < draft.end;
      case Pass::Block:
        return block.drafts_with(op) && (draft_number == 0 || op >= block.chain);
      default:
        return (op <= draft.last_cached || op >= draft.end) && !block.drafts_with(op);
    }
  };
  std::vector<uint32_t> indices;
  for (uint32_t op = range.first; op < std::min<size_t>(range.end, ops.size()); ++op) {
    if (takes_part(op)) indices.push_back(op);
  }
  return indices;
}

bool Plan::only_appends(uint32_t op, Pass pass) const {
  if (const Attention* attention = attention_of(ops[op]); attention != nullptr && !attention->has_queries())
    return true;
  return !draft.empty() && op == draft.last_cached && (pass == Pass::Read || pass == Pass::Verify);
}

Plan Plan::subset(const std::function<bool(uint32_t op)>& keeps) const {
  Plan part{buffers};
  std::vector<uint32_t> moved;  // each op's new index, which for a dropped one is that of the next that is kept
  for (uint32_t op = 0; op < ops.size(); ++op) {
    moved.push_back(part.ops.size());
    if (keeps(op)) part.ops.push_back(ops[op]);
  }
  moved.push_back(part.ops.size());

  for (Op& op : part.ops) {
    Attention* attention = attention_of(op);
    if (attention == nullptr || !attention->lender) continue;
    if (!keeps(*attention->lender))
      throw Error("an op cannot run without op {}, whose cache it borrows", *attention->lender);
    attention->lender = moved[*attention->lender];
  }

  for (const uint32_t first : layers) {
    if (keeps(first)) part.layers.push_back(moved[first]);
  }
  if (!draft.empty() && keeps(draft.last_cached) && keeps(draft.end - 1))
    part.draft = {moved[draft.first], moved[draft.end], moved[draft.last_cached], draft.logits, draft.columns};
  if (!block.empty() && keeps(block.first_feeding) && keeps(block.end - 1)) {
    BlockDraft& kept = part.block = block;
    for (uint32_t* op : {&kept.first_feeding, &kept.end_of_feeding, &kept.first, &kept.end, &kept.chain})
      *op = moved[*op];
  }
  part.head_ops = part.ops.size() - moved[trunk().size()];
  if (picks() && keeps(ops.size() - 1)) part.logits = logits;
  if (vector.width > 0 && keeps(ops.size() - 1)) part.vector = vector;
  return part;
}

void Plan::insert(uint32_t at, std::span<const Op> more) {
  const auto move_op = [&](uint32_t& op) { op += op >= at ? more.size() : 0; };
  const auto move_end = [&](uint32_t& end) { end += end > at ? more.size() : 0; };
  for (Op& op : ops) {
    if (Attention* attention = attention_of(op); attention != nullptr && attention->lender) move_op(*attention->lender);
  }
  std::ranges::for_each(layers, move_op);
  std::ranges::for_each(hidden, move_end, &HiddenState::op);
  if (!draft.empty()) {
    move_op(draft.first);
    move_op(draft.last_cached);
    move_end(draft.end);
  }
  ops.insert(ops.begin() + at, more.begin(), more.end());
}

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
  for (const Op& op : std::span(ops).first(end_of_layers())) {
    const WeightWork work = weight_work(op, 1);
    bits += 8 * work.bytes;
    weights += work.operations / 2;
  }
  return weights == 0 ? 0 : bits / weights;
}

}  // namespace ridge
