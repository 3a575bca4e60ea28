#pragma once

// Finds the physical devices that can run Ridge, and reads their features, queues and heaps.

#include <optional>
#include <vector>

#include "backend/gpu/device_features.h"
#include "backend/gpu/runtime/heaps.h"
#include "backend/vulkan/runtime/instance.h"
#include "graph/instruments.h"

namespace ridge::vulkan {

// A physical device that has all that the kernels require.
struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  DeviceInfo info;
  gpu::Features features;
  DeviceDetails details;                   // without the kernels and the features
  std::optional<uint32_t> compute_family;  // of queues that cannot draw
  std::optional<uint32_t> graphics_family;
  std::vector<VkQueueFamilyProperties> families;
  VkDriverId driver{};
  double seconds_per_tick = 0;
  bool reports_budget = false;
  bool takes_priorities = false;
  bool reports_statistics = false;
  bool sets_subgroup_size = false;
  bool flexible_matrices = false;
};

std::vector<Adapter> find_adapters(const Instance& instance);

struct QueuePlace {
  uint32_t family = 0;
  uint32_t index = 0;
};

// Another queue than the first of that family: one that only copies, or else its sibling, or else any that can.
std::optional<QueuePlace> find_copy_queue(const Adapter& adapter, uint32_t kernel_family);

gpu::Heaps read_heaps(const Api& api, const Adapter& adapter);

}  // namespace ridge::vulkan
