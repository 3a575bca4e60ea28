#pragma once

// Readings of the GPU's clock, which commands take.

#include <vector>

#include "backend/vulkan/runtime/device.h"
#include "backend/vulkan/runtime/owned.h"

namespace ridge::vulkan {

class Timestamps {
 public:
  Timestamps(const Device& device, uint32_t count);

  // Each run must reset them before it writes any.
  void reset(VkCommandBuffer job) const;
  void write(VkCommandBuffer job, VkPipelineStageFlagBits after, uint32_t index) const;

  // Waits until all are written.
  std::vector<uint64_t> ticks() const;

 private:
  const Device& device_;
  uint32_t count_;
  Owned<VkQueryPool> pool_;
};

}  // namespace ridge::vulkan
