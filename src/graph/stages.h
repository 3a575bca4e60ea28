#pragma once

// A plan cut between layers into stages, which run one after another, each on a device of its own.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "graph/backend.h"

namespace ridge {

// Every stage has all of the whole plan's buffers, so a slice means the same in each.
struct Stage {
  Plan plan;
  uint32_t first_op = 0;  // in the whole plan

  // From options for the whole plan.
  LoadOptions options(LoadOptions whole) const;
};

// One stage more than there are cuts, each of which says how many layers come before it. A cut that would part layers
// that share a cache moves to after them. The last stage has the heads, and a stage before a cut of 0 is empty.
std::vector<Stage> cut_into_stages(const Plan& plan, std::span<const uint32_t> cuts);

// Loads each stage on its back end, and joins them into one program. Its state is the stages' in their order.
std::unique_ptr<Program> load_stages(const Plan& plan, std::span<const uint32_t> cuts,
                                     std::span<Backend* const> backends, const LoadOptions& options);

}  // namespace ridge
