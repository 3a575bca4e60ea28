#pragma once

// What a user should hear about the device when a model has been loaded on it.

#include "graph/backend.h"

namespace ridge {

void note_device(const DeviceInfo& device, bool offloads_experts);

}  // namespace ridge
