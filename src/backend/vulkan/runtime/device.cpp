#include "backend/vulkan/runtime/device.h"

#include <vk_mem_alloc.h>

#include <algorithm>
#include <utility>

#include "backend/vulkan/runtime/mixed_dot.h"
#include "base/error.h"

namespace ridge::vulkan {
namespace {

uint32_t choose_family(const Adapter& adapter, QueueMode mode) {
  const bool graphics = adapter.graphics_family && (mode == QueueMode::Graphics || !adapter.compute_family);
  return graphics ? *adapter.graphics_family : *adapter.compute_family;
}

}  // namespace

Device::Device(const Instance& instance, Adapter adapter, const VulkanOptions& options)
    : api_(instance.api()),
      instance_(instance.handle()),
      adapter_(std::move(adapter)),
      queue_family_(choose_family(adapter_, options.queue)),
      copy_place_(options.copies == CopyMode::Separate ? find_copy_queue(adapter_, queue_family_) : std::nullopt),
      make_host_experts_(options.make_host_experts),
      resident_types_(read_heaps(api_, adapter_).resident_types()),
      pacer_(options.submission_seconds) {
  Features& features = adapter_.features;
  features.buffer_bytes = std::min(features.buffer_bytes, options.largest_buffer);
  for (uint32_t& most : features.workgroups) most = std::min(most, options.most_workgroups);
  create_device(options.emulate_gpu_matrices);
}

Device::~Device() {
  queue_.reset();
  copy_queue_.reset();
  vmaDestroyAllocator(allocator_);
  api_.vkDestroyDevice(device_, nullptr);
}

Queue& Device::queue() const {
  if (queue_ == nullptr) queue_ = std::make_unique<Queue>(api_, device_, queue_family_, 0, adapter_.seconds_per_tick);
  return *queue_;
}

Queue& Device::copy_queue() const {
  if (!copy_place_) return queue();
  if (copy_queue_ == nullptr)
    copy_queue_ =
        std::make_unique<Queue>(api_, device_, copy_place_->family, copy_place_->index, adapter_.seconds_per_tick);
  return *copy_queue_;
}

std::vector<uint32_t> Device::sharing_families() const {
  if (!copy_place_ || copy_place_->family == queue_family_) return {};
  return {queue_family_, copy_place_->family};
}

HostExperts& Device::host_experts() const {
  if (!make_host_experts_) throw Error("{} was opened without a CPU for experts that do not fit", adapter_.info.name);
  if (host_experts_ == nullptr) host_experts_ = make_host_experts_();
  return *host_experts_;
}

VmaAllocator_T* Device::allocator() const {
  if (allocator_ != nullptr) return allocator_;
  const VmaVulkanFunctions functions{.vkGetInstanceProcAddr = api_.vkGetInstanceProcAddr,
                                     .vkGetDeviceProcAddr = api_.vkGetDeviceProcAddr};
  const VmaAllocatorCreateInfo allocator{
      .flags = adapter_.takes_priorities ? VmaAllocatorCreateFlags{VMA_ALLOCATOR_CREATE_EXT_MEMORY_PRIORITY_BIT} : 0,
      .physicalDevice = adapter_.handle,
      .device = device_,
      .preferredLargeHeapBlockSize = VkDeviceSize{32} << 20,
      .pVulkanFunctions = &functions,
      .instance = instance_,
      .vulkanApiVersion = VK_API_VERSION_1_3};
  check(vmaCreateAllocator(&allocator, &allocator_), "create a memory allocator");
  return allocator_;
}

void Device::create_device(bool emulate_gpu_matrices) {
  VkPhysicalDeviceCooperativeMatrix2FeaturesNV flexible{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_2_FEATURES_NV,
      .cooperativeMatrixFlexibleDimensions = VK_TRUE};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, .cooperativeMatrix = VK_TRUE};
  VkPhysicalDeviceVulkan13Features v13{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
                                       .subgroupSizeControl = VK_TRUE,
                                       .computeFullSubgroups = VK_TRUE,
                                       .shaderIntegerDotProduct = VK_TRUE,
                                       .maintenance4 = VK_TRUE};
  VkPhysicalDeviceVulkan12Features v12{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                       .pNext = &v13,
                                       .shaderFloat16 = VK_TRUE,
                                       .shaderInt8 = VK_TRUE,
                                       .timelineSemaphore = VK_TRUE,
                                       .vulkanMemoryModel = VK_TRUE};
  const VkPhysicalDeviceVulkan11Features v11{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                             .pNext = &v12,
                                             .storageBuffer16BitAccess = VK_TRUE};

  Features& features = adapter_.features;
  std::vector<const char*> extensions{VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME};
  if (features.f16_matrix || features.int8_matrix) {
    extensions.push_back(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
    v13.pNext = &matrices;
  }
  if (emulate_gpu_matrices && features.f16_matrix.size < 16) {
    if (!adapter_.flexible_matrices) throw Error("{} cannot emulate 16x16x16 matrices", adapter_.info.name);
    extensions.push_back(VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME);
    matrices.pNext = &flexible;
    features.f16_matrix = features.int8_matrix = {16, 16};
  }
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR,
      .pipelineExecutableInfo = VK_TRUE};
  if (adapter_.reports_statistics) {
    extensions.push_back(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
    statistics.pNext = std::exchange(v13.pNext, &statistics);
  }
  VkPhysicalDeviceMemoryPriorityFeaturesEXT ranking{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PRIORITY_FEATURES_EXT, .memoryPriority = VK_TRUE};
  if (adapter_.takes_priorities) {
    extensions.push_back(VK_EXT_MEMORY_PRIORITY_EXTENSION_NAME);
    ranking.pNext = std::exchange(v13.pNext, &ranking);
  }
  MixedDotFeatures dot{.f16_into_f32 = VK_TRUE};
  if (features.f16_dot2) {
    extensions.push_back(kMixedDotExtension);
    dot.next = std::exchange(v13.pNext, &dot);
  }

  const std::array priorities{1.0F, 1.0F};
  std::vector<VkDeviceQueueCreateInfo> queues{{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                               .queueFamilyIndex = queue_family_,
                                               .queueCount = copy_place_ ? copy_place_->index + 1 : 1,
                                               .pQueuePriorities = priorities.data()}};
  if (const std::vector<uint32_t> families = sharing_families(); !families.empty())
    queues.emplace_back(queues[0]).queueFamilyIndex = families[1];
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &v11,
                                .queueCreateInfoCount = static_cast<uint32_t>(queues.size()),
                                .pQueueCreateInfos = queues.data(),
                                .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                .ppEnabledExtensionNames = extensions.data()};
  check(api_.vkCreateDevice(adapter_.handle, &info, nullptr, &device_), "open the GPU");
}

}  // namespace ridge::vulkan
