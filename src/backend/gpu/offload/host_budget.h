#pragma once

// How much of the host's memory offloaded experts take.

#include <cstdint>

#include "backend/gpu/kernels/experts/expert_store.h"

namespace ridge::gpu {

// The bytes of the offloaded layers' routed experts.
struct OffloadedBytes {
  uint64_t uncached = 0;
  uint64_t cached = 0;
  uint64_t largest = 0;  // of one expert

  static OffloadedBytes of(const ExpertStore& store);
};

// The buffers through which experts that are not pinned reach the GPU.
struct StagingSize {
  uint64_t piece_bytes = 0;
  uint32_t pieces = 0;

  uint64_t bytes() const { return pieces * piece_bytes; }

  // Within half of `pinnable`, unless two experts are larger.
  static StagingSize of(const OffloadedBytes& experts, uint64_t pinnable);
};

// Which experts RAM holds, as shares that are the same for every layer.
struct HostBudget {
  double uncached = 0;
  double cached = 0;  // an expert can leave the cache only if RAM has it too
  double pinned = 0;  // of all that it holds

  bool reads_file() const { return uncached < 1; }

  // The cached get only what the uncached leave.
  static HostBudget of(const OffloadedBytes& experts, uint64_t host_bytes, uint64_t pinned_bytes);
};

}  // namespace ridge::gpu
