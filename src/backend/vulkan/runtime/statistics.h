#pragma once

// Asks the driver what its compiler made of a pipeline.

#include "backend/vulkan/runtime/device.h"

namespace ridge::vulkan {

// The subgroup size, statistics and assembly of a pipeline that was made to capture them.
CompiledKernel read_statistics(const Device& device, VkPipeline pipeline);

}  // namespace ridge::vulkan
