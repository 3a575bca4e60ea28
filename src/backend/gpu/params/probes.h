#pragma once

// The kernels that measure a device.

#include "backend/gpu/params/common.h"

namespace ridge::gpu::params {

struct ProbeBuffers {
  In source;
  Out sink;  // never written, but the compiler cannot know
};

inline constexpr uint32_t kLoads = 16;  // that a thread has in flight

// Reads a buffer as fast as memory allows.
struct StreamProbe {
  ProbeBuffers buffers;
  struct Arguments {
    uint32_t words;  // of 16 bytes
  } arguments;
};

inline constexpr uint32_t kChains = 8;  // of sums that do not wait for one another

// Multiplies and adds from registers alone.
struct ArithmeticProbe {
  struct Constants {
    uint32_t size;   // of a matrix instruction
    uint32_t depth;  // of the same, or else the instructions of a chain in each step
  } constants;
  ProbeBuffers buffers;
  struct Arguments {
    uint32_t steps;
  } arguments;
};

// Finds which lane holds which element of a matrix.
struct LayoutProbe {
  struct Buffers {
    Out found;
  } buffers;
};

}  // namespace ridge::gpu::params
