#pragma once

// The draft head's share of a program's saved state.

#include <cstddef>

#include "graph/backend.h"

namespace ridge {

// How many of the last bytes of Program::state_bytes belong to the plan's draft head.
size_t draft_state_bytes(Backend& backend, const Plan& plan, StatePart part);

}  // namespace ridge
