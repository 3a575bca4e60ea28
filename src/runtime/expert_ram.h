#pragma once

// Divides the RAM for offloaded experts among the GPUs that have any.

#include <cstdint>
#include <span>

#include "engine/memory_plan.h"

namespace ridge {

// Within `free_bytes` and the user's limits, each gets what it needs for full speed before any gets more. Sets the
// devices' limits for RAM, and their `host_experts`.
void share_expert_ram(std::span<DevicePlan> devices, uint64_t free_bytes, const OffloadOptions& limits);

}  // namespace ridge
