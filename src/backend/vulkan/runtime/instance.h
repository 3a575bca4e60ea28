#pragma once

// Opens the Vulkan loader and makes an instance, with the validation layer if it is wanted.

#include <functional>
#include <string_view>

#include "backend/vulkan/runtime/api.h"

namespace ridge::vulkan {

class Instance {
 public:
  using Listener = std::function<void(std::string_view)>;

  // With a listener, the validation layer is required and reports to it.
  explicit Instance(Listener on_validation = {});
  ~Instance();
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;

  // Null if the system has no loader or no driver.
  VkInstance handle() const { return instance_; }
  const Api& api() const { return api_; }

 private:
  Listener on_validation_;
  Api api_;
  VkInstance instance_ = VK_NULL_HANDLE;
  VkDebugUtilsMessengerEXT messenger_ = VK_NULL_HANDLE;
};

}  // namespace ridge::vulkan
