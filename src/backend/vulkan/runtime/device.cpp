#include "backend/vulkan/runtime/device.h"

#include <vk_mem_alloc.h>

#include <algorithm>
#include <utility>

#include "backend/gpu/kernels/library.h"
#include "backend/vulkan/runtime/buffer.h"
#include "backend/vulkan/runtime/mixed_dot.h"
#include "backend/vulkan/runtime/queue.h"
#include "base/error.h"
#include "base/text_format.h"

namespace ridge::vulkan {
namespace {

uint32_t choose_family(const Adapter& adapter, const Modes& modes) {
  const bool graphics = adapter.graphics_family && (modes.graphics_queue || !adapter.compute_family);
  return graphics ? *adapter.graphics_family : *adapter.compute_family;
}

}  // namespace

Device::Device(std::unique_ptr<Instance> instance, Adapter adapter, const VulkanOptions& options)
    : instance_(std::move(instance)),
      adapter_(std::move(adapter)),
      modes_(read_modes(options.settings)),
      queue_family_(choose_family(adapter_, modes_)),
      copy_place_(modes_.separate_copy_queue ? find_copy_queue(adapter_, queue_family_) : std::nullopt),
      resident_types_(heaps().resident_types()) {
  gpu::Features& features = adapter_.features;
  features.light_barriers = modes_.light_barriers;
  if (options.most_shared_bytes < features.shared_bytes || options.largest_buffer < features.buffer_bytes) {
    features.shared_bytes = std::min<uint64_t>(features.shared_bytes, options.most_shared_bytes);
    features.buffer_bytes = std::min(features.buffer_bytes, options.largest_buffer);
    held_to_ =
        format_text(" held to {} and {}", format_bytes(features.shared_bytes), format_bytes(features.buffer_bytes));
  }
  for (uint32_t& most : features.workgroups) most = std::min(most, options.most_workgroups);
  create_device(options.emulate_gpu_matrices);
  pipelines_ = std::make_unique<Pipelines>(*this, options.cache_folder);
}

Device::~Device() = default;

DeviceDetails Device::details() const {
  DeviceDetails details = adapter_.details;
  details.hardware += held_to_;
  details.kernels = adapter_.features.kernels->digest();
  return details;
}

std::unique_ptr<gpu::Buffer> Device::allocate(uint64_t bytes, gpu::Placement placement, bool alone) {
  if (allocator_ == nullptr) create_allocator();
  return std::make_unique<Buffer>(*this, bytes, placement, alone);
}

gpu::Queue& Device::queue() {
  if (queue_ == nullptr) queue_ = std::make_unique<Queue>(*this, *pipelines_, QueuePlace{queue_family_});
  return *queue_;
}

gpu::Queue& Device::copy_queue() {
  if (!copy_place_) return queue();
  if (copy_queue_ == nullptr) copy_queue_ = std::make_unique<Queue>(*this, *pipelines_, *copy_place_);
  return *copy_queue_;
}

std::unique_ptr<gpu::Queue> Device::share_queue() {
  return std::make_unique<Queue>(*this, *pipelines_, QueuePlace{queue_family_});
}

gpu::Pipelines& Device::pipelines() { return *pipelines_; }

uint32_t Device::resident_types(uint64_t bytes) const {
  const bool changes = adapter_.details.luid != 0 && adapter_.info.kind == DeviceKind::IntegratedGpu;
  return changes ? heaps().types_with_room(bytes) : resident_types_;
}

std::vector<uint32_t> Device::sharing_families() const {
  if (!copy_place_ || copy_place_->family == queue_family_) return {};
  return {queue_family_, copy_place_->family};
}

void Device::create_allocator() {
  const VmaVulkanFunctions functions{.vkGetInstanceProcAddr = api().vkGetInstanceProcAddr,
                                     .vkGetDeviceProcAddr = api().vkGetDeviceProcAddr};
  const VmaAllocatorCreateInfo info{
      .flags = adapter_.takes_priorities ? VmaAllocatorCreateFlags{VMA_ALLOCATOR_CREATE_EXT_MEMORY_PRIORITY_BIT} : 0,
      .physicalDevice = adapter_.handle,
      .device = handle(),
      .preferredLargeHeapBlockSize = VkDeviceSize{32} << 20,
      .pVulkanFunctions = &functions,
      .instance = instance_->handle(),
      .vulkanApiVersion = VK_API_VERSION_1_3};
  VmaAllocator allocator = nullptr;
  check(vmaCreateAllocator(&info, &allocator), "create a memory allocator");
  allocator_ = {allocator, vmaDestroyAllocator};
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

  gpu::Features& features = adapter_.features;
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
  VkDevice device = VK_NULL_HANDLE;
  check(api().vkCreateDevice(adapter_.handle, &info, nullptr, &device), "open the GPU");
  device_ = {device, [this](VkDevice opened) { api().vkDestroyDevice(opened, nullptr); }};
}

}  // namespace ridge::vulkan
