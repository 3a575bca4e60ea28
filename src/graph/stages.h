#pragma once

// A plan cut between layers into stages, which run one after another, each on a device of its own.

#include <cstdint>

#include "graph/backend.h"

namespace ridge {

// In place of a cut, for the last stage. It has the heads and the drafters.
inline constexpr uint32_t kEndOfPlan = UINT32_MAX;

// Every stage has all of the whole plan's buffers, so a slice means the same in each.
struct Stage {
  Plan plan;
  uint32_t first_op = 0;  // in the whole plan

  bool empty() const { return plan.ops.empty(); }

  // From options for the whole plan.
  LoadOptions options(LoadOptions whole) const;
};

// The first op after a cut, which says how many layers come before it. A cut that would part layers that share a cache
// moves to after them. The ops before the first layer come after a cut of 0.
uint32_t op_after_cut(const Plan& plan, uint32_t cut);

Stage stage_between(const Plan& plan, uint32_t first_cut, uint32_t last_cut);

// How many of the ops between two cuts have routed experts.
uint32_t mixtures_between(const Plan& plan, uint32_t first_cut, uint32_t last_cut);

}  // namespace ridge
