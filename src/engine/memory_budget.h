#pragma once

// How much of a device's free memory a model may take.

#include <cstdint>
#include <optional>

#include "graph/backend.h"

namespace ridge {

struct MemoryBudget {
  uint64_t allowed = 0;
  uint64_t usable = 0;          // the rest is headroom
  bool is_users_limit = false;  // rather than what the device has free
};

// A `limit` lowers what the device has free. It also replaces the reserve that an integrated GPU leaves to the system.
MemoryBudget memory_budget(const DeviceInfo& device, std::optional<uint64_t> limit);

// What a limit leaves after the driver's share, and the least limit that leaves so much.
uint64_t usable_under(uint64_t limit, DeviceKind device);
uint64_t limit_for(uint64_t usable, DeviceKind device);

// A limit under which a GPU may use so many bytes, if it has them.
uint64_t limit_that_allows(uint64_t bytes);

}  // namespace ridge
