#pragma once

#include "backend/vulkan/runtime/pipelines.h"

namespace ridge::vulkan {

// Finds the device's layouts, with a tiny dispatch for each.
MatrixLayouts probe_matrix_layouts(const Device& device, Pipelines& pipelines);

}  // namespace ridge::vulkan
