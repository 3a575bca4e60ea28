#pragma once

#include <memory>

#include "backend/gpu/runtime/pacer.h"
#include "backend/vulkan/runtime/adapter.h"
#include "backend/vulkan/runtime/queue.h"
#include "backend/vulkan/vulkan_backend.h"

struct VmaAllocator_T;

namespace ridge::vulkan {

// An opened adapter with a queue for kernels, and perhaps one for copies. The instance must outlive it.
class Device {
 public:
  Device(const Instance& instance, Adapter adapter, const VulkanOptions& options);
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  const Api& api() const { return api_; }
  const Adapter& adapter() const { return adapter_; }
  void set_layouts(const MatrixLayouts& layouts) { adapter_.features.layouts = layouts; }
  VkDevice handle() const { return device_; }
  uint32_t resident_types() const { return resident_types_; }
  Pacer& pacer() const { return pacer_; }

  // These are made on first use, because a driver that only compiles has neither.
  Queue& queue() const;
  VmaAllocator_T* allocator() const;

  // The kernels' queue, unless the device was opened with another.
  Queue& copy_queue() const;

  // Those of both queues if they differ, since buffers then belong to both; otherwise empty.
  std::vector<uint32_t> sharing_families() const;

  HostExperts& host_experts() const;

 private:
  void create_device(bool emulate_gpu_matrices);

  const Api& api_;
  VkInstance instance_;
  Adapter adapter_;
  uint32_t queue_family_;
  std::optional<QueuePlace> copy_place_;
  std::function<std::unique_ptr<HostExperts>()> make_host_experts_;
  uint32_t resident_types_;
  mutable Pacer pacer_;
  VkDevice device_ = VK_NULL_HANDLE;
  mutable std::unique_ptr<Queue> queue_;
  mutable std::unique_ptr<Queue> copy_queue_;
  mutable std::unique_ptr<HostExperts> host_experts_;
  mutable VmaAllocator_T* allocator_ = nullptr;
};

}  // namespace ridge::vulkan
