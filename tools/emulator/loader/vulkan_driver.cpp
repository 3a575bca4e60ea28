// The Vulkan loader takes this library for the driver. It hands everything to RADV, and marks each dispatch with its
// kernel's name on the way.

#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include <map>
#include <mutex>
#include <optional>
#include <string_view>

#include "amdgpu/settings.h"
#include "core/faults.h"
#include "loader/kernel_names.h"

namespace emulator {
namespace {

template <class Function>
Function of_radv(const char* name) {
  static void* const library = dlopen(setting("DRIVER").c_str(), RTLD_NOW);
  if (library == nullptr) stop(dlerror());
  return reinterpret_cast<Function>(dlsym(library, name));
}

// RADV's functions are the same for every device.
struct {
  PFN_vkGetDeviceProcAddr get_device_function;
  PFN_vkCreateShaderModule create_module;
  PFN_vkCreateComputePipelines create_pipelines;
  PFN_vkCmdBindPipeline bind_pipeline;
  PFN_vkCmdDispatch dispatch;
} radv;

// The kernel's number for each shader module, pipeline and command buffer.
class Numbers {
 public:
  void set(const void* handle, std::optional<uint32_t> number) {
    const std::lock_guard lock(mutex_);
    numbers_[handle] = number;
  }

  std::optional<uint32_t> of(const void* handle) {
    const std::lock_guard lock(mutex_);
    return numbers_[handle];
  }

 private:
  std::mutex mutex_;
  std::map<const void*, std::optional<uint32_t>> numbers_;
};

Numbers& numbers() {
  static auto* const all = new Numbers;
  return *all;
}

VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo* info, const VkAllocationCallbacks* allocator,
                       VkShaderModule* module) {
  const VkResult result = radv.create_module(device, info, allocator, module);
  if (result == VK_SUCCESS) numbers().set(*module, number_of_kernel({info->pCode, info->codeSize / 4}));
  return result;
}

VkResult create_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                          const VkComputePipelineCreateInfo* infos, const VkAllocationCallbacks* allocator,
                          VkPipeline* pipelines) {
  const VkResult result = radv.create_pipelines(device, cache, count, infos, allocator, pipelines);
  for (uint32_t i = 0; i < count; ++i) numbers().set(pipelines[i], numbers().of(infos[i].stage.module));
  return result;
}

void bind_pipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline) {
  if (point == VK_PIPELINE_BIND_POINT_COMPUTE) numbers().set(commands, numbers().of(pipeline));
  radv.bind_pipeline(commands, point, pipeline);
}

void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  if (const std::optional<uint32_t> number = numbers().of(commands)) radv.dispatch(commands, 0, *number, kNameMark);
  radv.dispatch(commands, x, y, z);
}

template <class Function>
PFN_vkVoidFunction wrap(PFN_vkVoidFunction theirs, Function& kept, Function ours) {
  kept = reinterpret_cast<Function>(theirs);
  return reinterpret_cast<PFN_vkVoidFunction>(ours);
}

PFN_vkVoidFunction get_device_function(VkDevice device, const char* name);

PFN_vkVoidFunction wrapped(std::string_view name, PFN_vkVoidFunction theirs) {
  if (theirs == nullptr) return nullptr;
  if (name == "vkGetDeviceProcAddr") return wrap(theirs, radv.get_device_function, get_device_function);
  if (name == "vkCreateShaderModule") return wrap(theirs, radv.create_module, create_module);
  if (name == "vkCreateComputePipelines") return wrap(theirs, radv.create_pipelines, create_pipelines);
  if (name == "vkCmdBindPipeline") return wrap(theirs, radv.bind_pipeline, bind_pipeline);
  if (name == "vkCmdDispatch") return wrap(theirs, radv.dispatch, dispatch);
  return theirs;
}

PFN_vkVoidFunction get_device_function(VkDevice device, const char* name) {
  return wrapped(name, radv.get_device_function(device, name));
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t* version) {
  return of_radv<VkResult (*)(uint32_t*)>(__func__)(version);
}

[[gnu::visibility("default")]] PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char* name) {
  const PFN_vkVoidFunction theirs = of_radv<PFN_vkGetInstanceProcAddr>(__func__)(instance, name);
  return std::string_view(name) == "vkGetDeviceProcAddr" ? wrapped(name, theirs) : theirs;
}

[[gnu::visibility("default")]] PFN_vkVoidFunction vk_icdGetPhysicalDeviceProcAddr(VkInstance instance,
                                                                                  const char* name) {
  return of_radv<PFN_vkGetInstanceProcAddr>(__func__)(instance, name);
}
}

}  // namespace emulator
