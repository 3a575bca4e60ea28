#pragma once

// Loaded code objects, and the launch of their kernels.

#include "hip/calls.h"
#include "hip/code_object.h"

namespace emulator::hip {

inline constexpr uint32_t kMostThreads = 1024;
inline constexpr uint32_t kMostSharedBytes = 65536;
inline constexpr uint32_t kMostGroupsInYOrZ = 65536;

struct Module {
  static constexpr const char* kKind = "a module";
  std::byte* memory;
  std::vector<std::pair<std::string, hipFunction_t>> functions;
};

}  // namespace emulator::hip
