#include "backend/vulkan/runtime/queue.h"

#include <utility>

namespace ridge::vulkan {

Queue::Stopwatch::Stopwatch(const Queue& queue)
    : timestamps(queue.device_, 2),
      start(queue.device_, queue.pipelines_, queue.pool_.get()),
      stop(queue.device_, queue.pipelines_, queue.pool_.get()) {
  timestamps.reset(start.jobs()[0]);
  timestamps.write(start.jobs()[0], VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, 0);
  start.finish();
  timestamps.write(stop.jobs()[0], VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, 1);
  stop.finish();
}

Queue::Queue(const Device& device, const Pipelines& pipelines, QueuePlace place)
    : device_(device),
      pipelines_(pipelines),
      pool_(device.handle(), device.api().vkDestroyCommandPool),
      timeline_(device.handle(), device.api().vkDestroySemaphore) {
  const Api& api = device.api();
  api.vkGetDeviceQueue(device.handle(), place.family, place.index, &queue_);
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                     .queueFamilyIndex = place.family};
  check(api.vkCreateCommandPool(device.handle(), &pool, nullptr, pool_.put()), "create a command pool");
  const VkSemaphoreTypeCreateInfo type{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                       .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo semaphore{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
  check(api.vkCreateSemaphore(device.handle(), &semaphore, nullptr, timeline_.put()), "create a semaphore");
}

std::unique_ptr<gpu::Recording> Queue::record() {
  return std::make_unique<Recording>(device_, pipelines_, pool_.get());
}

gpu::Ticket Queue::submit(const gpu::Recording& recording, gpu::Ticket after, bool timed) {
  const Part part{&recording, timed};
  return submit_together({&part, 1}, after).back();
}

std::vector<gpu::Ticket> Queue::submit_together(std::span<const Part> parts, gpu::Ticket after) {
  std::vector<gpu::Ticket> tickets;
  Batches batches(1);
  for (const Part& part : parts) {
    if (part.timed && timed_ == stopwatches_.size()) stopwatches_.emplace_back(*this);
    if (part.timed) batches.back().push_back(stopwatches_[timed_].start.jobs()[0]);
    const std::span jobs = static_cast<const Recording*>(part.recording)->jobs();
    for (size_t i = 0; i < jobs.size(); ++i) {
      if (i > 0) enqueue(std::exchange(batches, Batches(1)), std::exchange(after, {}));
      batches.back().push_back(jobs[i]);
    }
    if (part.timed) batches.back().push_back(stopwatches_[timed_++].stop.jobs()[0]);
    const bool is_last = &part == &parts.back();
    if (part.awaited || is_last) tickets.push_back({this, last_ + batches.size()});
    if (part.awaited && !is_last) batches.emplace_back();
  }
  enqueue(batches, after);
  return tickets;
}

bool Queue::has_reached(uint64_t number) const {
  uint64_t reached = 0;
  check(device_.api().vkGetSemaphoreCounterValue(device_.handle(), timeline_.get(), &reached), "finish work");
  return reached >= number;
}

std::vector<gpu::Interval> Queue::take_intervals() {
  std::vector<gpu::Interval> intervals(std::exchange(timed_, 0));
  const double seconds_per_tick = device_.adapter().seconds_per_tick;
  uint64_t origin = 0;  // a double has too few bits for the clock's whole count
  for (size_t i = 0; i < intervals.size(); ++i) {
    const std::vector<uint64_t> ticks = stopwatches_[i].timestamps.ticks();
    if (i == 0) origin = ticks[0];
    intervals[i] = {(ticks[0] - origin) * seconds_per_tick, (ticks[1] - origin) * seconds_per_tick};
  }
  return intervals;
}

void Queue::enqueue(const Batches& batches, gpu::Ticket after) {
  const bool waits = after.queue != nullptr && after.queue != this;
  VkSemaphore awaited = waits ? static_cast<const Queue*>(after.queue)->timeline_.get() : VK_NULL_HANDLE;
  VkSemaphore signalled = timeline_.get();
  const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  std::vector<uint64_t> numbers(batches.size());
  std::vector<VkTimelineSemaphoreSubmitInfo> values(batches.size());
  std::vector<VkSubmitInfo> infos(batches.size());
  for (size_t i = 0; i < batches.size(); ++i) {
    const uint32_t wait_count = waits && i == 0 ? 1 : 0;
    numbers[i] = last_ + 1 + i;
    values[i] = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                 .waitSemaphoreValueCount = wait_count,
                 .pWaitSemaphoreValues = &after.number,
                 .signalSemaphoreValueCount = 1,
                 .pSignalSemaphoreValues = &numbers[i]};
    infos[i] = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                .pNext = &values[i],
                .waitSemaphoreCount = wait_count,
                .pWaitSemaphores = &awaited,
                .pWaitDstStageMask = &stage,
                .commandBufferCount = static_cast<uint32_t>(batches[i].size()),
                .pCommandBuffers = batches[i].data(),
                .signalSemaphoreCount = 1,
                .pSignalSemaphores = &signalled};
  }
  const std::scoped_lock lock(device_.submitting());
  check(device_.api().vkQueueSubmit(queue_, infos.size(), infos.data(), VK_NULL_HANDLE), "submit work");
  last_ = numbers.back();
}

VkResult Queue::await(uint64_t number) const {
  VkSemaphore timeline = timeline_.get();
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = &timeline,
                                 .pValues = &number};
  return device_.api().vkWaitSemaphores(device_.handle(), &info, UINT64_MAX);
}

}  // namespace ridge::vulkan
