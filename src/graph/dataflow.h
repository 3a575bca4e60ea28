#pragma once

// Which activations each op reads and writes, and what follows from that.

#include <cstdint>
#include <vector>

#include "graph/plan.h"

namespace ridge {

// An op that adds to its output both reads and writes it.
struct Accesses {
  std::vector<Slice> reads;
  std::vector<Slice> writes;
};

Accesses accesses_of(const Op& op);

// The columns that the ops before `cut` write, and the ops from it on read before they overwrite them.
std::vector<Slice> slices_crossing(const Plan& plan, uint32_t cut);

}  // namespace ridge
