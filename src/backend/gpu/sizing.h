#pragma once

// Sizes a load without a device.

#include "backend/gpu/device_features.h"
#include "graph/backend.h"

namespace ridge::gpu {

// What a load would take on a device with these features.
MemoryNeed size_plan(const Features& features, const Plan& plan, const LoadOptions& options);

}  // namespace ridge::gpu
