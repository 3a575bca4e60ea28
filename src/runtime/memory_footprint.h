#pragma once

// What a model takes of its devices' memory, and how much of that it could give up.

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/placement.h"

namespace ridge {

struct DeviceFootprint {
  DeviceChoice device;  // names that very device
  DeviceKind kind = DeviceKind::Cpu;
  std::optional<uint64_t> users_limit;
  uint64_t total = 0;
  uint64_t firm = 0;         // without the weights that it keeps only for speed
  uint64_t spare_cache = 0;  // the part of `firm` that is beyond one context
  uint64_t page_bytes = 0;   // what it saves with each page less of context; 0 if that may not be shortened
};

struct MemoryFootprint {
  std::vector<DeviceFootprint> parts;  // in the order of the layers; several may be on one device
  uint32_t context = 0;
  uint32_t image_tokens = 0;  // the most that its vision tower makes of a tile; 0 without one

  uint64_t total() const;
  std::vector<DeviceChoice> devices() const;  // each card once
  bool uses(const DeviceChoice& device) const;

  // Of a part: without spare cache, at a context of at most so many tokens.
  uint64_t at_context(size_t part, uint32_t tokens) const;
};

// What a reload may change.
struct Leeway {
  bool has_spare_cache = false;
  bool shortens_context = false;
};

MemoryFootprint footprint_of(const Placement& placement, Leeway leeway);

}  // namespace ridge
