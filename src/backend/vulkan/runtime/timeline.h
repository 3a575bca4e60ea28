#pragma once

#include <span>
#include <vector>

#include "backend/vulkan/runtime/buffer.h"

namespace ridge::vulkan {

struct BufferCopy {
  const Buffer* from;
  const Buffer* to;
  VkBufferCopy region;
};

// Submits to a queue without waiting. Each submission gets a ticket, which the host or another timeline can wait for.
class Timeline {
 public:
  // The default has always been reached.
  struct Ticket {
    VkSemaphore semaphore = VK_NULL_HANDLE;
    uint64_t value = 0;
  };

  Timeline(const Device& device, Queue& queue);
  ~Timeline();
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;

  Ticket submit(std::span<const VkCommandBuffer> jobs, Ticket after);

  // Comes after all earlier work of the same queue.
  Ticket copy(std::span<const BufferCopy> copies, Ticket after);

  bool has_reached(Ticket ticket) const;
  void wait(Ticket ticket) const;

  // Waits for everything, and reports no failure, so that it can run while one is being reported.
  void drain() noexcept;

  // From now, notes when each of so many calls of `submit` starts and ends.
  void start_stamps(uint32_t submissions);

  // Those times in seconds, once all have ended.
  std::vector<double> take_stamps();

 private:
  Ticket enqueue(std::span<const VkCommandBuffer> buffers, Ticket after);
  VkCommandBuffer stamp();
  VkCommandBuffer begin_job_for_once();

  const Device& device_;
  const Api& api_;
  Queue& queue_;
  VkSemaphore semaphore_ = VK_NULL_HANDLE;
  uint64_t last_ = 0;
  std::vector<VkCommandBuffer> used_once_;  // until the next drain
  VkQueryPool timestamps_ = VK_NULL_HANDLE;
  uint32_t stamps_ = 0;
};

}  // namespace ridge::vulkan
