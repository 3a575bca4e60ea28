#pragma once

// gpu::Queue as a Vulkan queue, whose tickets are the values of one timeline semaphore.

#include <deque>
#include <span>
#include <vector>

#include "backend/vulkan/runtime/recording.h"

namespace ridge::vulkan {

class Queue final : public gpu::Queue {
 public:
  Queue(const Device& device, const Pipelines& pipelines, QueuePlace place);
  ~Queue() override { drain(); }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  std::unique_ptr<gpu::Recording> record() override;
  void send(const gpu::Buffer& /*buffer*/, uint64_t /*bytes*/) override {}  // the host writes VRAM itself
  gpu::Ticket submit(const gpu::Recording& recording, gpu::Ticket after, bool timed) override;
  std::vector<gpu::Ticket> submit_together(std::span<const Part> parts, gpu::Ticket after) override;
  bool has_reached(uint64_t number) const override;
  void wait(uint64_t number) const override { check(await(number), "finish work"); }
  void drain() const noexcept override { await(last_); }
  std::vector<gpu::Interval> take_intervals() override;

 private:
  // Two command buffers that read the clock, to stand around a recording.
  struct Stopwatch {
    explicit Stopwatch(const Queue& queue);

    Timestamps timestamps;
    Recording start;
    Recording stop;
  };

  // Each raises the timeline by one when it ends.
  using Batches = std::vector<std::vector<VkCommandBuffer>>;

  void enqueue(const Batches& batches, gpu::Ticket after);
  VkResult await(uint64_t number) const;

  const Device& device_;
  const Pipelines& pipelines_;
  VkQueue queue_ = VK_NULL_HANDLE;
  Owned<VkCommandPool> pool_;
  Owned<VkSemaphore> timeline_;
  uint64_t last_ = 0;
  std::deque<Stopwatch> stopwatches_;
  size_t timed_ = 0;  // how many of those are in use
};

}  // namespace ridge::vulkan
