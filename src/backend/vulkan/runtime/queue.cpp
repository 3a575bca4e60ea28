#include "backend/vulkan/runtime/queue.h"

namespace ridge::vulkan {

Queue::Queue(const Api& api, VkDevice device, uint32_t family, uint32_t index, double seconds_per_tick)
    : api_(api), device_(device), seconds_per_tick_(seconds_per_tick) {
  api_.vkGetDeviceQueue(device_, family, index, &queue_);
  try {
    const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = family};
    check(api_.vkCreateCommandPool(device_, &pool, nullptr, &pool_), "create a command pool");
    const VkFenceCreateInfo fence{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    check(api_.vkCreateFence(device_, &fence, nullptr, &fence_), "create a fence");
  } catch (...) {
    destroy();
    throw;
  }
}

VkCommandBuffer Queue::begin_job() {
  const VkCommandBufferAllocateInfo allocate{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_, .commandBufferCount = 1};
  VkCommandBuffer job = VK_NULL_HANDLE;
  check(api_.vkAllocateCommandBuffers(device_, &allocate, &job), "allocate a command buffer");
  const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(api_.vkBeginCommandBuffer(job, &begin), "begin a command buffer");
  return job;
}

void Queue::run(std::span<const VkCommandBuffer> jobs, bool computes) {
  for (size_t i = 0; i < jobs.size(); ++i) {
    const bool last = i + 1 == jobs.size();
    const std::array stamped{stamps_[0], jobs[i], stamps_[1]};
    const uint32_t begin = clocked_ != nullptr && i == 0 ? 0 : 1;
    const uint32_t end = clocked_ != nullptr && last ? 3 : 2;
    const VkSubmitInfo submit{
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = end - begin, .pCommandBuffers = &stamped[begin]};
    check(api_.vkQueueSubmit(queue_, 1, &submit, last ? fence_ : VK_NULL_HANDLE), "submit work");
  }
  check(api_.vkWaitForFences(device_, 1, &fence_, VK_TRUE, UINT64_MAX), "finish work");
  check(api_.vkResetFences(device_, 1, &fence_), "reset a fence");
  if (clocked_ == nullptr) return;

  std::array<uint64_t, 2> ticks{};
  check(api_.vkGetQueryPoolResults(device_, timestamps_, 0, 2, sizeof ticks, ticks.data(), sizeof ticks[0],
                                   VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "read the GPU's clock");
  (computes ? clocked_->kernels : clocked_->copies) += (ticks[1] - ticks[0]) * seconds_per_tick_;
}

DeviceTime Queue::clock(const std::function<void()>& work) {
  if (timestamps_ == VK_NULL_HANDLE) record_stamps();
  DeviceTime time;
  clocked_ = &time;
  try {
    work();
  } catch (...) {
    clocked_ = nullptr;
    throw;
  }
  clocked_ = nullptr;
  return time;
}

void Queue::record_stamps() {
  const VkQueryPoolCreateInfo pool{
      .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = 2};
  check(api_.vkCreateQueryPool(device_, &pool, nullptr, &timestamps_), "create timestamps");
  for (uint32_t i = 0; i < 2; ++i) {
    stamps_[i] = begin_job();
    if (i == 0) api_.vkCmdResetQueryPool(stamps_[i], timestamps_, 0, 2);
    api_.vkCmdWriteTimestamp(stamps_[i], VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps_, i);
    check(api_.vkEndCommandBuffer(stamps_[i]), "record commands");
  }
}

void Queue::destroy() {
  api_.vkDestroyQueryPool(device_, timestamps_, nullptr);
  api_.vkDestroyFence(device_, fence_, nullptr);
  api_.vkDestroyCommandPool(device_, pool_, nullptr);
}

}  // namespace ridge::vulkan
