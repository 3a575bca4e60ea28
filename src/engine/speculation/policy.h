#pragma once

// Who drafts how many tokens for each reply of a step.

#include <cstdint>
#include <span>
#include <vector>

#include "engine/speculation/costs.h"
#include "engine/speculation/drafter.h"

namespace ridge {

struct DraftOrder {
  DraftSource source = DraftSource::Lookup;
  uint32_t count = 0;
};

struct DraftChance {
  const Drafter& drafter;
  uint32_t room = 0;  // for drafts
};

// `count` drafts for every reply that has a source, from the likelier one.
std::vector<DraftOrder> fixed_orders(std::span<const DraftChance> replies, bool has_head, uint32_t count);

// The orders, of at most `total` drafts, that promise the most tokens a second: none, unless they beat a plain pass.
std::vector<DraftOrder> best_orders(std::span<const DraftChance> replies, bool has_head, uint32_t total,
                                    const Costs& costs);

}  // namespace ridge
