#pragma once

// How much shared memory a shader declares, given its specialisation constants.

#include "backend/vulkan/runtime/shaders.h"

namespace ridge::vulkan {

// `shader` is one of shaders(), and `constants` are by id. Each variable counts as whole words of 16 bytes, so that no
// driver's alignment can take more.
uint32_t shared_bytes(const Shader& shader, std::span<const uint32_t> constants);

}  // namespace ridge::vulkan
