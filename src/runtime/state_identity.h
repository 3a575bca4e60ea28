#pragma once

// Names all that saved state depends on, so that state is never used where it would mean something else.

#include <span>
#include <string>

#include "base/digest.h"
#include "runtime/placement.h"

namespace ridge {

// `engine` is what the placement has loaded. It reads every weight.
Digest state_identity(const Checkpoint& checkpoint, Placement& placement, Engine& engine);

// The part of that which the back ends' DeviceInfo::state_layout make.
Digest with_layouts(Digest identity, std::span<const std::string> layouts);

}  // namespace ridge
