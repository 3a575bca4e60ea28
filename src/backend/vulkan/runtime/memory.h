#pragma once

#include <memory>
#include <vector>

#include "backend/gpu/resources.h"
#include "backend/vulkan/runtime/buffer.h"

namespace ridge::vulkan {

using Buffers = std::vector<std::shared_ptr<Buffer>>;

// Allocates the buffers, in the order of their ids, and uploads their first content.
Buffers allocate(const Device& device, const Resources& resources);

}  // namespace ridge::vulkan
