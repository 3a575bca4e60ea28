#pragma once

// Drafts blocks of tokens with the plan's block drafter.

#include <cstdint>
#include <span>
#include <vector>

#include "engine/engine.h"

namespace ridge {

struct BlockRequest {
  Sequence& sequence;
  uint32_t anchor = 0;  // drawn, but not yet read
  Output sampling;      // as for a draft head, but its adjustments are of tokens, and Drafting::count is ignored
};

struct BlockGuess {
  uint32_t token = 0;
  // That the model accepts it, if it accepts those before: DSpark's own estimate, or else the drafter's probability.
  // It is 1 for a DSpark without a confidence head.
  float confidence = 0;
};

// Guesses the `drafts` tokens after each anchor, 1 to BlockDraft::most_drafts(), in one pass. That pass gives each
// sequence BlockDraft::rows_for(drafts) rows, which must fit the context, the free pages and, together,
// Capacity::verified_rows. The sequences are left as they were. A block ends early where the drafter overflows.
std::vector<std::vector<BlockGuess>> draft_blocks(Engine& engine, std::span<const BlockRequest> requests,
                                                  uint32_t drafts);

// Runs the pass of a whole block one kernel at a time.
std::vector<KernelTime> time_block(Engine& engine, const BlockRequest& request);

}  // namespace ridge
