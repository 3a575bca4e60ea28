#pragma once

// Which proposer drafts how many tokens for each reply of a step.

#include <cstdint>
#include <span>
#include <vector>

#include "engine/speculation/costs.h"
#include "engine/speculation/proposer.h"

namespace ridge {

struct DraftOrder {
  const Proposer* proposer = nullptr;  // none for a plain pass
  uint32_t count = 0;
  double expected = 0;  // how many of them should be accepted
};

// What the proposers could do for one reply.
struct Prospects {
  struct Outlook {
    const Proposer* proposer = nullptr;
    Chances chances;
  };

  std::vector<Outlook> outlooks;
  uint32_t room = 0;  // for drafts

  uint32_t most_from(const Proposer& proposer) const;
};

// Up to `count` drafts for every reply that has a proposer, from the most promising one.
std::vector<DraftOrder> fixed_orders(std::span<const Prospects> replies, uint32_t count);

// The orders, of at most `total` drafts, that promise the most tokens a second. What a grammar forces is always
// drafted, and anything else only if it beats that or a plain pass.
std::vector<DraftOrder> best_orders(std::span<const Prospects> replies, uint32_t total, const Costs& costs);

// Chooses one reply's count again, now that its drafts are made and have these chances.
void refit_order(std::span<DraftOrder> orders, size_t reply, const Chances& chances, uint32_t room, uint32_t total,
                 const Costs& costs);

}  // namespace ridge
