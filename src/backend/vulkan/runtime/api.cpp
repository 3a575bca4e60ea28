#include "backend/vulkan/runtime/api.h"

#include "base/error.h"
#include "base/setting.h"

namespace ridge::vulkan {

void check(VkResult result, std::string_view action) {
  if (result >= VK_SUCCESS) return;
  switch (result) {
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      throw OutOfMemory("could not {}: out of memory; close other programs, or lower {} or {}", action,
                        Setting::Context, Setting::MemoryLimit);
    case VK_ERROR_DEVICE_LOST:
      throw DeviceLost("could not {}: the GPU stopped responding; the system's log may say why", action);
    default:
      throw Error("could not {}: Vulkan error {}", action, static_cast<int>(result));
  }
}

}  // namespace ridge::vulkan
