#pragma once

// Makes room for a vision tower in a model's memory plan.

#include <cstdint>

#include "model/towers/tower.h"
#include "runtime/fitting.h"

namespace ridge {

struct TowerWish {
  Tower tower;
  bool is_required = false;  // even at the cost of the model's usual context and batch size
  bool may_shrink = true;    // by taking fewer tokens an image, where the tower allows that
};

struct PlacedTower {
  Tower tower;  // with the most tokens that there is room for
  LoadOptions options;
  uint64_t bytes = 0;
};

struct FitWithTower {
  Fit fit;
  PlacedTower placed;
};

// As fit_workload, which has given `without` for the same arguments. Throws OutOfMemory if the tower does not fit, or
// would cost too much and is not required.
FitWithTower fit_with_tower(Backend& device, const Backend* host, const Plan& plan, Workload workload,
                            const Fit& without, const TowerWish& wish);

}  // namespace ridge
