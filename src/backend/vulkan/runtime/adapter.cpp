#include "backend/vulkan/runtime/adapter.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "backend/gpu/resources.h"
#include "backend/gpu/runtime/card_address.h"
#include "backend/vulkan/runtime/mixed_dot.h"
#include "backend/vulkan/runtime/options.h"
#include "backend/vulkan/variants/library.h"
#include "base/cache_file.h"
#include "base/text_format.h"

namespace ridge::vulkan {
namespace {

constexpr uint32_t kPreferredSubgroup = 32;
constexpr uint32_t kLeastSharedBytes = 32768;
constexpr uint32_t kLeastWorkgroupThreads = 512;
constexpr VkSubgroupFeatureFlags kSubgroupOperations = VK_SUBGROUP_FEATURE_VOTE_BIT | VK_SUBGROUP_FEATURE_BALLOT_BIT |
                                                       VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                                       VK_SUBGROUP_FEATURE_SHUFFLE_BIT;

DeviceKind kind_of(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_CPU) return DeviceKind::SoftwareGpu;
  return type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ? DeviceKind::IntegratedGpu : DeviceKind::DiscreteGpu;
}

// The largest of the square shapes that the kernels are written for.
gpu::MatrixShape find_matrix_shape(const Api& api, VkPhysicalDevice device, VkComponentTypeKHR operand,
                                   VkComponentTypeKHR sum, uint32_t deepest) {
  gpu::MatrixShape best;
  for (const auto& offer :
       enumerate(VkCooperativeMatrixPropertiesKHR{VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR},
                 api.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR, device)) {
    const bool types =
        offer.AType == operand && offer.BType == operand && offer.CType == sum && offer.ResultType == sum;
    const bool square = offer.MSize == offer.NSize && (offer.MSize == 8 || offer.MSize == 16);
    const bool depth = offer.KSize == offer.MSize || (offer.MSize == 16 && offer.KSize == deepest);
    if (!types || !square || !depth || offer.scope != VK_SCOPE_SUBGROUP_KHR || offer.saturatingAccumulation) continue;
    if (offer.MSize * offer.KSize > best.size * best.depth) best = {offer.MSize, offer.KSize};
  }
  return best;
}

std::optional<uint32_t> find_queue_family(const Api& api, VkPhysicalDevice device, bool graphics) {
  const auto families = enumerate(VkQueueFamilyProperties{}, api.vkGetPhysicalDeviceQueueFamilyProperties, device);
  for (uint32_t i = 0; i < families.size(); ++i) {
    if ((families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) == 0 || families[i].timestampValidBits == 0) continue;
    if (((families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT) != 0) == graphics) return i;
  }
  return {};
}

DeviceDetails identify(const Api& api, const Adapter& adapter, bool reports_address) {
  VkPhysicalDevicePCIBusInfoPropertiesEXT bus{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
  VkPhysicalDeviceIDProperties ids{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES, reports_address ? &bus : nullptr};
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &ids};
  api.vkGetPhysicalDeviceProperties2(adapter.handle, &all);
  const VkPhysicalDeviceProperties& device = all.properties;
  // Builds of a driver can share a version, but those with another compiler do not share this.
  const std::string compiler = fingerprint({reinterpret_cast<const char*>(device.pipelineCacheUUID), VK_UUID_SIZE});
  return {.backend = "vulkan",
          .hardware = format_text("{} [{:04x}:{:04x}]", adapter.info.name, device.vendorID, device.deviceID),
          .driver = format_text("{} [{:x} {:.8}]", adapter.info.driver, device.driverVersion, compiler),
          .pci_address = reports_address ? format_text("{:04x}:{:02x}:{:02x}.{:x}", bus.pciDomain, bus.pciBus,
                                                       bus.pciDevice, bus.pciFunction)
                                         : "",
          .luid = ids.deviceLUIDValid == VK_TRUE ? std::bit_cast<uint64_t>(ids.deviceLUID) : 0,
          .options = list_options(adapter)};
}

// A driver that only compiles has none, and may crash if asked for its budget.
bool has_memory(const Api& api, VkPhysicalDevice device) {
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  api.vkGetPhysicalDeviceMemoryProperties2(device, &memory);
  return memory.memoryProperties.memoryHeapCount > 0;
}

bool has_required_features(const Api& api, VkPhysicalDevice device) {
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &v12};
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v11};
  api.vkGetPhysicalDeviceFeatures2(device, &features);
  return v11.storageBuffer16BitAccess && v12.shaderFloat16 && v12.shaderInt8;
}

bool has_f16_dot2(const Api& api, VkPhysicalDevice device) {
  MixedDotFeatures dot;
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &dot};
  api.vkGetPhysicalDeviceFeatures2(device, &features);
  return dot.f16_into_f32 == VK_TRUE;
}

// Drivers have listed the extension for chips without matrix units.
bool has_matrices(const Api& api, VkPhysicalDevice device) {
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &matrices};
  api.vkGetPhysicalDeviceFeatures2(device, &features);
  return matrices.cooperativeMatrix == VK_TRUE;
}

std::optional<Adapter> describe(const Api& api, VkPhysicalDevice device) {
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  api.vkGetPhysicalDeviceProperties2(device, &all);
  if (all.properties.apiVersion < VK_API_VERSION_1_3) return {};
  VkPhysicalDeviceVulkan13Properties v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES, &v13};
  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &v12};
  all.pNext = &v11;
  api.vkGetPhysicalDeviceProperties2(device, &all);
  const VkPhysicalDeviceLimits& limits = all.properties.limits;

  const auto extensions = enumerate(VkExtensionProperties{}, api.vkEnumerateDeviceExtensionProperties, device, nullptr);
  const auto offers = [&](std::string_view name) {
    return std::ranges::any_of(extensions, [&](const auto& extension) { return extension.extensionName == name; });
  };
  const bool sets_subgroup_size =
      (v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 && v13.minSubgroupSize < v13.maxSubgroupSize;
  const uint32_t subgroup =
      sets_subgroup_size ? std::clamp(kPreferredSubgroup, v13.minSubgroupSize, v13.maxSubgroupSize) : v11.subgroupSize;
  const std::optional<uint32_t> compute_family = find_queue_family(api, device, false);
  const std::optional<uint32_t> graphics_family = find_queue_family(api, device, true);
  if (!(compute_family || graphics_family) || !offers(VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME) ||
      !has_required_features(api, device) ||
      (v11.subgroupSupportedOperations & kSubgroupOperations) != kSubgroupOperations || subgroup < 8 || subgroup > 64 ||
      limits.maxComputeSharedMemorySize < kLeastSharedBytes ||
      limits.maxComputeWorkGroupInvocations < kLeastWorkgroupThreads ||
      (sets_subgroup_size && v13.maxComputeWorkgroupSubgroups * subgroup < kLeastWorkgroupThreads)) {
    return {};
  }

  Adapter adapter{
      .handle = device,
      .info = {all.properties.deviceName, format_text("{} {}", +v12.driverName, +v12.driverInfo),
               kind_of(all.properties.deviceType)},
      .features = {.subgroup = subgroup,
                   .wide_subgroup = sets_subgroup_size && subgroup < 64 && v13.maxSubgroupSize >= 64 ? 64U : 0U,
                   .shared_bytes = limits.maxComputeSharedMemorySize,
                   .workgroup_threads = limits.maxComputeWorkGroupInvocations,
                   .buffer_bytes = std::min<uint64_t>(
                       {limits.maxStorageBufferRange, v11.maxMemoryAllocationSize, v13.maxBufferSize}),
                   .kernels = &kShaderLibrary},
      .compute_family = compute_family,
      .graphics_family = graphics_family,
      .families = enumerate(VkQueueFamilyProperties{}, api.vkGetPhysicalDeviceQueueFamilyProperties, device),
      .seconds_per_tick = limits.timestampPeriod * 1e-9,
      .reports_budget = offers(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME) && has_memory(api, device),
      .takes_priorities = offers(VK_EXT_MEMORY_PRIORITY_EXTENSION_NAME),
      .reports_statistics = offers(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME),
      .sets_subgroup_size = sets_subgroup_size,
      .flexible_matrices = offers(VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME)};
  if (offers(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME) && has_matrices(api, device)) {
    adapter.features.f16_matrix =
        find_matrix_shape(api, device, VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR, 16);
    adapter.features.int8_matrix =
        find_matrix_shape(api, device, VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR, 32);
  }
  adapter.features.f16_dot2 = offers(kMixedDotExtension) && has_f16_dot2(api, device);
  adapter.details = identify(api, adapter, offers(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME));
  adapter.driver = v12.driverID;
  adapter.info.pci_address = gpu::card_address(adapter.details);
  adapter.info.state_layout = format_text("vulkan {}", gpu::kStateLayout);
  // Windows has no other.
  adapter.info.lesser_driver = adapter.details.luid == 0 && (adapter.driver == VK_DRIVER_ID_AMD_OPEN_SOURCE ||
                                                             adapter.driver == VK_DRIVER_ID_AMD_PROPRIETARY);
  adapter.info.has_matrix_units = adapter.features.f16_matrix || adapter.features.int8_matrix;
  std::ranges::copy(limits.maxComputeWorkGroupCount, adapter.features.workgroups.begin());
  const gpu::Heaps heaps = read_heaps(api, adapter);
  heaps.describe(adapter.info);
  adapter.details.small_bar = heaps.has_small_bar();
  return adapter;
}

}  // namespace

std::vector<Adapter> find_adapters(const Instance& instance) {
  std::vector<Adapter> adapters;
  if (instance.handle() == VK_NULL_HANDLE) return adapters;
  for (VkPhysicalDevice device :
       enumerate(VkPhysicalDevice{}, instance.api().vkEnumeratePhysicalDevices, instance.handle())) {
    if (auto adapter = describe(instance.api(), device)) adapters.push_back(std::move(*adapter));
  }
  return adapters;
}

std::optional<QueuePlace> find_copy_queue(const Adapter& adapter, uint32_t kernel_family) {
  constexpr VkQueueFlags kAnyWork = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT |
                                    VK_QUEUE_VIDEO_DECODE_BIT_KHR | VK_QUEUE_VIDEO_ENCODE_BIT_KHR |
                                    VK_QUEUE_OPTICAL_FLOW_BIT_NV;
  std::optional<QueuePlace> found;
  if (adapter.families[kernel_family].queueCount > 1) found = {kernel_family, 1};
  for (uint32_t family = 0; family < adapter.families.size(); ++family) {
    const VkQueueFlags work = adapter.families[family].queueFlags & kAnyWork;
    if (work == VK_QUEUE_TRANSFER_BIT) return QueuePlace{family};
    if (!found && family != kernel_family && (work & VK_QUEUE_COMPUTE_BIT) != 0) found = {family};
  }
  return found;
}

gpu::Heaps read_heaps(const Api& api, const Adapter& adapter) {
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                           adapter.reports_budget ? &budget : nullptr};
  api.vkGetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);

  const VkPhysicalDeviceMemoryProperties& all = memory.memoryProperties;
  gpu::Heaps found{adapter.info.kind, adapter.details.pci_address};
  for (uint32_t i = 0; i < all.memoryHeapCount; ++i) {
    const VkMemoryHeap& heap = all.memoryHeaps[i];
    found.heaps.push_back({heap.size, (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0,
                           adapter.reports_budget ? budget.heapBudget[i] : heap.size, budget.heapUsage[i]});
  }
  for (const VkMemoryType& type : std::span(all.memoryTypes, all.memoryTypeCount)) {
    found.types.push_back({type.heapIndex, (type.propertyFlags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) != 0});
  }
  if (adapter.details.luid != 0) found.wddm = find_wddm_gpu(adapter.details.luid);
  return found;
}

}  // namespace ridge::vulkan
