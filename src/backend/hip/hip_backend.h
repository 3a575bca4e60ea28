#pragma once

// Lists and opens GPUs through AMD's HIP runtime.

#include <cstdint>
#include <memory>
#include <vector>

#include "backend/gpu/gpu_backend.h"
#include "graph/device_options.h"

namespace ridge {

struct HipOptions {
  // Values for the options in runtime/options.cpp.
  DeviceSettings settings;
  // These lower the device's limits.
  uint64_t largest_buffer = UINT64_MAX;
  uint32_t most_workgroups = UINT32_MAX;
};

// The devices that can run Ridge. Throws InputError with the reason if there is none. The first call opens the runtime,
// which then stays in memory.
std::vector<DeviceInfo> list_hip_devices();

// `index` counts in that list.
std::unique_ptr<Backend> make_hip_backend(uint32_t index, const HipOptions& options = {},
                                          const gpu::BackendOptions& common = {});

}  // namespace ridge
