#pragma once

// What kernels may know of a device.

#include <array>
#include <cstdint>

#include "backend/gpu/matrix_layout.h"

namespace ridge::gpu {

// A matrix instruction multiplies size x depth by depth x size. The size is 0 if there is none.
struct MatrixShape {
  uint32_t size = 0;
  uint32_t depth = 0;

  explicit operator bool() const { return size != 0; }
};

class KernelLibrary;

struct Features {
  uint32_t subgroup = 0;       // the usual number of lanes; 8 to 64
  uint32_t wide_subgroup = 0;  // 64 if a pipeline may ask for that instead, or else 0
  uint32_t shared_bytes = 0;
  uint32_t workgroup_threads = 0;
  uint64_t buffer_bytes = 0;                                // the most that one binding can address
  MatrixShape f16_matrix;                                   // sums in f32
  MatrixShape int8_matrix;                                  // sums in int32
  std::array<uint32_t, 3> workgroups{65535, 65535, 65535};  // of one dispatch
  bool f16_dot2 = false;                                    // two products of f16 in one instruction, summed in f32
  bool light_barriers = false;             // decode steps use fenced kernels, and flush no cache between them
  MatrixLayouts layouts;                   // for the usual subgroup
  const KernelLibrary* kernels = nullptr;  // those of the device's API
};

}  // namespace ridge::gpu
