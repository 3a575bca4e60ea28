#include "engine/speculation/head_state.h"

namespace ridge {

// Only a program knows its layout, so the head's ops that have state, and no matrices, are loaded by themselves.
size_t draft_state_bytes(Backend& backend, const Plan& plan, StatePart part) {
  const DraftOps draft = plan.draft();
  if (draft.empty()) return 0;
  Plan stateful{plan.buffers};
  for (const Op& op : std::span(plan.ops).first(draft.end).subspan(draft.first)) {
    const StateSize size = state_size(op);
    if (size.paged_bytes_per_token + size.recurrent_bytes_per_slot > 0) stateful.ops.push_back(op);
  }
  return backend.load(stateful, {})->state_bytes(part);
}

}  // namespace ridge
