#pragma once

// The settings of a device that the tuner chooses.

#include <vector>

#include "backend/gpu/runtime/options.h"

namespace ridge::hip {

struct Modes {
  bool two_streams = false;  // for kernels that do not depend on one another
  bool separate_copy_queue = false;
};

std::vector<DeviceOption> list_options();
Modes read_modes(const DeviceSettings& settings);

}  // namespace ridge::hip
