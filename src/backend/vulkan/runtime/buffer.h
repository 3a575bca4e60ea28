#pragma once

#include <cstddef>
#include <span>

#include "backend/gpu/resources.h"
#include "backend/vulkan/runtime/device.h"

struct VmaAllocation_T;

namespace ridge::vulkan {

class Buffer {
 public:
  // Small buffers share blocks of memory, unless they ask to be `alone`.
  Buffer(const Device& device, uint64_t bytes, Placement placement, bool alone = false);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  VkBuffer handle() const { return buffer_; }
  uint64_t bytes() const { return bytes_; }
  VkDeviceMemory block() const { return block_; }

  // Coherent with the device. Not for Placement::Device.
  template <class T>
  std::span<T> mapped() const {
    return {static_cast<T*>(mapped_), bytes_ / sizeof(T)};
  }

 private:
  const Device& device_;
  uint64_t bytes_;
  VkBuffer buffer_ = VK_NULL_HANDLE;
  VmaAllocation_T* allocation_ = nullptr;
  VkDeviceMemory block_ = VK_NULL_HANDLE;
  void* mapped_ = nullptr;
};

}  // namespace ridge::vulkan
