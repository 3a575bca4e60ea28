#include "engine/speculation/head_state.h"

namespace ridge {

// Only a program knows its layout, so the head's ops that have state, and no matrices, are loaded by themselves.
size_t draft_state_bytes(Backend& backend, const Plan& plan, StatePart part) {
  if (plan.draft.empty()) return 0;
  const Plan stateful = plan.subset([&](uint32_t op) {
    const StateSize size = state_size(plan.ops[op]);
    return op >= plan.draft.first && op < plan.draft.end &&
           size.paged_bytes_per_token + size.recurrent_bytes_per_slot > 0;
  });
  return backend.load(stateful, {})->state_bytes(part);
}

}  // namespace ridge
