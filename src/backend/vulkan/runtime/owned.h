#pragma once

// A handle of a device's, which is destroyed with its owner.

#include <utility>

#include "backend/vulkan/runtime/api.h"

namespace ridge::vulkan {

template <class Handle>
class Owned {
 public:
  using Destroy = void(VKAPI_PTR*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned(VkDevice device, Destroy destroy) : device_(device), destroy_(destroy) {}
  ~Owned() { destroy_(device_, handle_, nullptr); }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

  Handle get() const { return handle_; }

  // For a function that creates one. Any earlier handle is destroyed.
  Handle* put() {
    destroy_(device_, std::exchange(handle_, VK_NULL_HANDLE), nullptr);
    return &handle_;
  }

 private:
  VkDevice device_;
  Destroy destroy_;
  Handle handle_ = VK_NULL_HANDLE;
};

}  // namespace ridge::vulkan
