#pragma once

// What waves have done. These are counts: they know nothing of caches, latency or clocks.

#include <cstdint>

namespace emulator {

struct Counts {
  uint64_t workgroups = 0;
  uint64_t instructions = 0;
  uint64_t issue_cycles = 0;  // of a SIMD unit, the matrix cycles among them
  uint64_t matrix_cycles = 0;
  uint64_t shared_cycles = 0;
  uint64_t conflict_cycles = 0;  // those of the shared cycles that are spent on bank conflicts
  uint64_t bytes = 0;            // that lanes load from or store to the GPU's memory
};

}  // namespace emulator
