#pragma once

// VK_VALVE_shader_mixed_float_dot_product, which is newer than many distributions' headers.

#include "backend/vulkan/runtime/api.h"

namespace ridge::vulkan {

inline constexpr const char* kMixedDotExtension = "VK_VALVE_shader_mixed_float_dot_product";

struct MixedDotFeatures {
  uint32_t type = 1000673000;
  void* next = nullptr;
  VkBool32 f16_into_f32 = VK_FALSE;
  VkBool32 f16_into_f16 = VK_FALSE;
  VkBool32 bf16 = VK_FALSE;
  VkBool32 fp8_into_f32 = VK_FALSE;
};

}  // namespace ridge::vulkan
