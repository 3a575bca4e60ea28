#pragma once

// gpu::Device as an opened Vulkan adapter, with a queue for kernels and perhaps one for copies.

#include <memory>
#include <mutex>

#include "backend/gpu/device.h"
#include "backend/vulkan/runtime/adapter.h"
#include "backend/vulkan/runtime/options.h"
#include "backend/vulkan/vulkan_backend.h"

struct VmaAllocator_T;

namespace ridge::vulkan {

class Pipelines;

class Device final : public gpu::Device {
 public:
  Device(std::unique_ptr<Instance> instance, Adapter adapter, const VulkanOptions& options);
  ~Device() override;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  const DeviceInfo& info() const override { return adapter_.info; }
  const gpu::Features& features() const override { return adapter_.features; }
  DeviceDetails details() const override;
  gpu::Heaps heaps() const override { return read_heaps(api(), adapter_); }
  std::unique_ptr<gpu::Buffer> allocate(uint64_t bytes, gpu::Placement placement, bool alone) override;
  gpu::Queue& queue() override;
  gpu::Queue& copy_queue() override;
  std::unique_ptr<gpu::Queue> share_queue() override;
  gpu::Pipelines& pipelines() override;

  const Api& api() const { return instance_->api(); }
  const Adapter& adapter() const { return adapter_; }
  VkDevice handle() const { return device_.get(); }
  void set_layouts(const gpu::MatrixLayouts& layouts) { adapter_.features.layouts = layouts; }

  VmaAllocator_T* allocator() const { return allocator_.get(); }
  uint32_t resident_types(uint64_t bytes) const;  // for a new buffer
  std::mutex& submitting() const { return submitting_; }

  // Those of both queues if they differ, since buffers then belong to both; otherwise empty.
  std::vector<uint32_t> sharing_families() const;

 private:
  template <class T>
  using Held = std::unique_ptr<T, std::function<void(T*)>>;

  void create_device(bool emulate_gpu_matrices);
  void create_allocator();

  std::unique_ptr<Instance> instance_;
  Adapter adapter_;
  Modes modes_;
  uint32_t queue_family_;
  std::optional<QueuePlace> copy_place_;
  uint32_t resident_types_;
  std::string held_to_;  // lowered limits, under which other variants win
  mutable std::mutex submitting_;
  Held<VkDevice_T> device_;
  std::unique_ptr<Pipelines> pipelines_;
  // These are made on first use, because a driver that only compiles has neither memory nor queues.
  Held<VmaAllocator_T> allocator_;
  std::unique_ptr<gpu::Queue> queue_;
  std::unique_ptr<gpu::Queue> copy_queue_;
};

}  // namespace ridge::vulkan
