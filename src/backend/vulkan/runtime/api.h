#pragma once

// The Vulkan functions in use. The loader is opened at run time, so that the program also starts without one.

#include <vulkan/vulkan_core.h>

#include <string_view>
#include <vector>

#define RIDGE_VULKAN_FUNCTIONS(X)                      \
  X(vkAllocateCommandBuffers)                          \
  X(vkBeginCommandBuffer)                              \
  X(vkCmdBindPipeline)                                 \
  X(vkCmdCopyBuffer)                                   \
  X(vkCmdDispatch)                                     \
  X(vkCmdFillBuffer)                                   \
  X(vkCmdPipelineBarrier)                              \
  X(vkCmdPushConstants)                                \
  X(vkCmdPushDescriptorSetKHR)                         \
  X(vkCmdResetQueryPool)                               \
  X(vkCmdWriteTimestamp)                               \
  X(vkCreateCommandPool)                               \
  X(vkCreateComputePipelines)                          \
  X(vkCreateDebugUtilsMessengerEXT)                    \
  X(vkCreateDescriptorSetLayout)                       \
  X(vkCreateDevice)                                    \
  X(vkCreatePipelineCache)                             \
  X(vkCreatePipelineLayout)                            \
  X(vkCreateQueryPool)                                 \
  X(vkCreateSemaphore)                                 \
  X(vkCreateShaderModule)                              \
  X(vkDestroyCommandPool)                              \
  X(vkDestroyDebugUtilsMessengerEXT)                   \
  X(vkDestroyDescriptorSetLayout)                      \
  X(vkDestroyDevice)                                   \
  X(vkDestroyInstance)                                 \
  X(vkDestroyPipeline)                                 \
  X(vkDestroyPipelineCache)                            \
  X(vkDestroyPipelineLayout)                           \
  X(vkDestroyQueryPool)                                \
  X(vkDestroySemaphore)                                \
  X(vkDestroyShaderModule)                             \
  X(vkEndCommandBuffer)                                \
  X(vkEnumerateDeviceExtensionProperties)              \
  X(vkEnumeratePhysicalDevices)                        \
  X(vkFreeCommandBuffers)                              \
  X(vkGetDeviceProcAddr)                               \
  X(vkGetDeviceQueue)                                  \
  X(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR) \
  X(vkGetPhysicalDeviceFeatures2)                      \
  X(vkGetPhysicalDeviceMemoryProperties2)              \
  X(vkGetPhysicalDeviceProperties2)                    \
  X(vkGetPhysicalDeviceQueueFamilyProperties)          \
  X(vkGetPipelineCacheData)                            \
  X(vkGetPipelineExecutableInternalRepresentationsKHR) \
  X(vkGetPipelineExecutablePropertiesKHR)              \
  X(vkGetPipelineExecutableStatisticsKHR)              \
  X(vkGetQueryPoolResults)                             \
  X(vkGetSemaphoreCounterValue)                        \
  X(vkQueueSubmit)                                     \
  X(vkResetCommandBuffer)                              \
  X(vkWaitSemaphores)

namespace ridge::vulkan {

struct Api {
  PFN_vkGetInstanceProcAddr vkGetInstanceProcAddr = nullptr;
#define RIDGE_DECLARE(name) PFN_##name name = nullptr;
  RIDGE_VULKAN_FUNCTIONS(RIDGE_DECLARE)
#undef RIDGE_DECLARE
};

// Throws unless `result` is a success. `action` completes "could not ...".
void check(VkResult result, std::string_view action);

// Calls one of Vulkan's list functions twice: for the count, then for the items.
template <class Item, class List, class... Arguments>
std::vector<Item> enumerate(const Item& blank, List list, Arguments... arguments) {
  uint32_t count = 0;
  list(arguments..., &count, nullptr);
  std::vector<Item> items(count, blank);
  list(arguments..., &count, items.data());
  return items;
}

}  // namespace ridge::vulkan
