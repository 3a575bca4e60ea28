#pragma once

// Fits a workload to its devices, and what they leave to the host to the RAM.

#include <cstdint>
#include <vector>

#include "engine/memory_plan.h"
#include "graph/backend.h"

namespace ridge {

struct Fit {
  LoadOptions options;  // the last device's
  MemoryReport memory;  // of all devices
  std::vector<DevicePlan> devices;
  uint32_t cpu_layers = 0;
  uint64_t host_bytes = 0;       // of those layers
  double offloaded_experts = 0;  // as a share of the routed ones, on the device that offloads most
};

// `host` runs the layers that the workload keeps off the device, and may be null if there are none. Allocates nothing.
// Throws OutOfMemory, with what would fit.
Fit fit_workload(Backend& device, const Backend* host, const Plan& plan, Workload workload);

// Offloaded experts are copied once a batch, so batches are larger the more there are. 0 where the usual size will do.
uint32_t rows_for_offload(double share);

}  // namespace ridge
