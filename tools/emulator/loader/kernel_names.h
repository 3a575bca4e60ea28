#pragma once

// The names of kernels, which a driver does not tell the GPU.
//
// Before each dispatch we record an empty one of 0 by NUMBER by kNameMark workgroups, where NUMBER stands for a name.

#include <cstdint>
#include <span>
#include <string>

namespace emulator {

inline constexpr uint32_t kNameMark = 0xFFED;

// The name is that of the built shader with the same declarations, or else a hash.
uint32_t number_of_kernel(std::span<const uint32_t> spirv);
std::string kernel_name(uint32_t number);

}  // namespace emulator
