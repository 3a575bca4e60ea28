#pragma once

// Names all that saved state depends on, so that state is never used where it would mean something else.

#include <span>
#include <string>

#include "base/digest.h"
#include "engine/speculation/draft_state.h"
#include "runtime/placement.h"

namespace ridge {

// `engine` is what the placement has loaded. It reads every weight.
Digest state_identity(const Checkpoint& checkpoint, Placement& placement, Engine& engine);

// The identity leaves the drafters out, so that the model's state outlasts them. This covers the block drafter's share,
// and so the placement must have one. Its weights are read only for state that `is_saved` to disk.
DraftStateFormat draft_state_format(Placement& placement, bool is_saved);

// The identity leaves a vision tower in a file of its own out too, so that the state of text outlasts it. This goes
// into the digest of each image. `file` is that file, or null if the tower has none or no state is saved.
Digest tower_identity(const PlacedTower& placed, const Checkpoint* file);

// The part of the identity which the back ends' DeviceInfo::state_layout make.
Digest with_layouts(Digest identity, std::span<const std::string> layouts);

}  // namespace ridge
