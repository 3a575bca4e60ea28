#pragma once

// Decides what the models on a device give up so that another can be loaded.

#include <cstdint>
#include <span>
#include <vector>

namespace ridge {

// Rising amounts of memory that a model can run in.
struct MemoryWants {
  uint64_t bare = 0;   // with a context that is cut short
  uint64_t least = 0;  // with a usual context, and no spare cache
  uint64_t firm = 0;   // as it is loaded, but for the weights that it keeps for speed
  uint64_t total = 0;
};

struct Sharing {
  enum class Fate {
    Stays,
    Shrinks,  // it is loaded again with less, after the newcomer
    Leaves,
  };
  struct Share {
    Fate fate = Fate::Stays;
    uint64_t bytes = 0;  // if it stays; below its total, it gives up weights for speed
  };

  uint64_t newcomer = 0;
  std::vector<Share> residents;
};

// The most recently used resident comes first. Weights for speed go first, then spare cache and context, and then whole
// models. A context is cut short only for models that need at most a quarter of the device.
Sharing share_device(uint64_t device_bytes, MemoryWants newcomer, std::span<const MemoryWants> residents);

}  // namespace ridge
