#pragma once

// What a model takes of its device's memory, and how much of that it could give up.

#include <cstdint>

#include "runtime/placement.h"

namespace ridge {

struct MemoryFootprint {
  DeviceChoice device;  // names that very device
  DeviceKind kind = DeviceKind::Cpu;
  uint64_t total = 0;
  uint64_t firm = 0;  // without the weights that it keeps only for speed
  uint32_t context = 0;
  uint32_t image_tokens = 0;  // the most that its vision tower makes of a tile; 0 without one
  uint64_t spare_cache = 0;   // the part of `firm` that is beyond one context
  uint64_t page_bytes = 0;    // what it saves with each page less of context; 0 if that may not be shortened

  // Without spare cache, at a context of at most so many tokens.
  uint64_t at_context(uint32_t tokens) const;
};

// What a reload may change.
struct Leeway {
  bool has_spare_cache = false;
  bool shortens_context = false;
};

MemoryFootprint footprint_of(const Placement& placement, Leeway leeway);

}  // namespace ridge
