#pragma once

// gpu::Buffer as a Vulkan buffer in memory from VMA.

#include "backend/vulkan/runtime/device.h"

struct VmaAllocation_T;

namespace ridge::vulkan {

class Buffer final : public gpu::Buffer {
 public:
  Buffer(const Device& device, uint64_t bytes, gpu::Placement placement, bool alone);
  ~Buffer() override;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  uint64_t bytes() const override { return bytes_; }
  const void* block() const override { return block_; }
  VkBuffer handle() const { return buffer_; }

 private:
  void* host_address() const override { return mapped_; }

  const Device& device_;
  uint64_t bytes_;
  VkBuffer buffer_ = VK_NULL_HANDLE;
  VmaAllocation_T* allocation_ = nullptr;
  VkDeviceMemory block_ = VK_NULL_HANDLE;
  void* mapped_ = nullptr;
};

}  // namespace ridge::vulkan
