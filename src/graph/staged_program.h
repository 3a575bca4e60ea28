#pragma once

// Joins the programs of a plan's stages into one.

#include <memory>
#include <vector>

#include "graph/stages.h"

namespace ridge {

struct StageLoad {
  Stage stage;
  Backend* backend = nullptr;
  LoadOptions options;  // as for the whole plan; all stages have the same capacity
};

// The stages must cover the plan, in order. Empty ones are left out, and if only one remains the result is no Pipeline.
// Its state is the stages' in their order, so where they are cut does not change it. The back ends may be used from
// threads of the program's own, each by one at a time.
std::unique_ptr<Program> load_stages(const Plan& plan, std::vector<StageLoad> stages);

}  // namespace ridge
