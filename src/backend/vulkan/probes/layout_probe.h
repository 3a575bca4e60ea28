#pragma once

// Finds which lane holds which element of a matrix, with a tiny dispatch for each type.

#include "backend/vulkan/runtime/device.h"

namespace ridge::vulkan {

gpu::MatrixLayouts probe_matrix_layouts(Device& device);

}  // namespace ridge::vulkan
