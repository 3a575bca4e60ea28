#pragma once

#include <array>
#include <functional>
#include <span>

#include "backend/vulkan/runtime/api.h"
#include "graph/instruments.h"

namespace ridge::vulkan {

class Queue {
 public:
  Queue(const Api& api, VkDevice device, uint32_t family, uint32_t index, double seconds_per_tick);
  ~Queue() { destroy(); }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  VkQueue handle() const { return queue_; }
  VkCommandPool pool() const { return pool_; }

  // A command buffer of the pool, ready to record.
  VkCommandBuffer begin_job();

  // Submits each command buffer as a job of its own, and sleeps until all are done.
  void run(std::span<const VkCommandBuffer> jobs, bool computes);

  // Sums the device's time over the runs that `work` makes.
  DeviceTime clock(const std::function<void()>& work);

  // Null outside `clock`. Those who submit by themselves add their times to it.
  DeviceTime* clocked() const { return clocked_; }

 private:
  void record_stamps();
  void destroy();

  const Api& api_;
  VkDevice device_;
  double seconds_per_tick_;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  VkFence fence_ = VK_NULL_HANDLE;
  VkQueryPool timestamps_ = VK_NULL_HANDLE;
  std::array<VkCommandBuffer, 2> stamps_{};  // before and after a run
  DeviceTime* clocked_ = nullptr;
};

}  // namespace ridge::vulkan
