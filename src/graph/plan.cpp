#include "graph/plan.h"

#include "base/error.h"

namespace ridge {

std::vector<uint32_t> Plan::ops_of(Pass pass) const {
  const size_t own_head = draft.empty() ? trunk().size() : draft.end;
  const auto takes_part = [&](uint32_t op) {
    switch (pass) {
      case Pass::Keep:
        return waits_for_keep(ops[op]);
      case Pass::Head:
        return op >= own_head;
      case Pass::Pick:
        return op + 1 == ops.size();
      case Pass::FirstDraft:
      case Pass::NextDraft:
        return op >= draft.first && op < draft.end;
      default:
        return op <= draft.last_cached || op >= draft.end;
    }
  };
  std::vector<uint32_t> indices;
  for (uint32_t op = 0; op < ops.size(); ++op) {
    if (takes_part(op)) indices.push_back(op);
  }
  return indices;
}

bool Plan::only_appends(uint32_t op, Pass pass) const {
  return !draft.empty() && op == draft.last_cached && (pass == Pass::Read || pass == Pass::Verify);
}

Plan Plan::subset(const std::function<bool(uint32_t op)>& keeps) const {
  Plan part{buffers};
  std::vector<uint32_t> moved;  // each op's new index, which for a dropped one is that of the next that is kept
  for (uint32_t op = 0; op < ops.size(); ++op) {
    moved.push_back(part.ops.size());
    if (!keeps(op)) continue;
    Attention* attention = attention_of(part.ops.emplace_back(ops[op]));
    if (attention == nullptr || !attention->lender) continue;
    if (!keeps(*attention->lender)) throw Error("op {} cannot run without the op whose cache it borrows", op);
    attention->lender = moved[*attention->lender];
  }
  moved.push_back(part.ops.size());

  for (const uint32_t first : layers) {
    if (keeps(first)) part.layers.push_back(moved[first]);
  }
  if (!draft.empty() && keeps(draft.last_cached) && keeps(draft.end - 1))
    part.draft = {moved[draft.first], moved[draft.end], moved[draft.last_cached], draft.logits, draft.columns};
  part.head_ops = part.ops.size() - moved[trunk().size()];
  if (picks() && keeps(ops.size() - 1)) part.logits = logits;
  return part;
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
