#include "backend/vulkan/runtime/timeline.h"

#include <chrono>
#include <utility>

namespace ridge::vulkan {
namespace {

// A decode step waits once a layer, for less time than waking from sleep can take.
constexpr std::chrono::microseconds kSpinning{500};

}  // namespace

Timeline::Timeline(const Device& device, Queue& queue) : device_(device), api_(device.api()), queue_(queue) {
  const VkSemaphoreTypeCreateInfo type{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                       .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
  check(api_.vkCreateSemaphore(device.handle(), &info, nullptr, &semaphore_), "create a semaphore");
}

Timeline::~Timeline() {
  drain();
  api_.vkDestroyQueryPool(device_.handle(), timestamps_, nullptr);
  api_.vkDestroySemaphore(device_.handle(), semaphore_, nullptr);
}

Timeline::Ticket Timeline::submit(std::span<const VkCommandBuffer> jobs, Ticket after) {
  Ticket ticket;
  for (size_t i = 0; i < jobs.size(); ++i) {
    std::vector<VkCommandBuffer> buffers;
    if (timestamps_ != VK_NULL_HANDLE && i == 0) buffers.push_back(stamp());
    buffers.push_back(jobs[i]);
    if (timestamps_ != VK_NULL_HANDLE && i + 1 == jobs.size()) buffers.push_back(stamp());
    ticket = enqueue(buffers, std::exchange(after, {}));
  }
  return ticket;
}

Timeline::Ticket Timeline::copy(std::span<const BufferCopy> copies, Ticket after) {
  VkCommandBuffer job = begin_job_for_once();
  const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_MEMORY_WRITE_BIT,
                               VK_ACCESS_TRANSFER_WRITE_BIT};
  api_.vkCmdPipelineBarrier(job, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 1, &memory, 0,
                            nullptr, 0, nullptr);
  for (size_t first = 0, end = 0; first < copies.size(); first = end) {
    BufferCopy joined = copies[first];
    const auto continues = [&joined](const BufferCopy& next) {
      return next.from == joined.from && next.to == joined.to &&
             next.region.srcOffset == joined.region.srcOffset + joined.region.size &&
             next.region.dstOffset == joined.region.dstOffset + joined.region.size;
    };
    for (end = first + 1; end < copies.size() && continues(copies[end]); ++end)
      joined.region.size += copies[end].region.size;
    api_.vkCmdCopyBuffer(job, joined.from->handle(), joined.to->handle(), 1, &joined.region);
  }
  check(api_.vkEndCommandBuffer(job), "record copies");
  return enqueue({&job, 1}, after);
}

bool Timeline::has_reached(Ticket ticket) const {
  uint64_t reached = 0;
  if (ticket.semaphore != VK_NULL_HANDLE)
    check(api_.vkGetSemaphoreCounterValue(device_.handle(), ticket.semaphore, &reached), "finish work");
  return reached >= ticket.value;
}

void Timeline::wait(Ticket ticket) const {
  const auto patience = std::chrono::steady_clock::now() + kSpinning;
  do {
    if (has_reached(ticket)) return;
  } while (std::chrono::steady_clock::now() < patience);
  const VkSemaphoreWaitInfo info{
      VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &ticket.semaphore, &ticket.value};
  check(api_.vkWaitSemaphores(device_.handle(), &info, UINT64_MAX), "finish work");
}

void Timeline::drain() noexcept {
  const VkSemaphoreWaitInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &semaphore_, &last_};
  api_.vkWaitSemaphores(device_.handle(), &info, UINT64_MAX);
  for (VkCommandBuffer job : used_once_) api_.vkFreeCommandBuffers(device_.handle(), queue_.pool(), 1, &job);
  used_once_.clear();
}

void Timeline::start_stamps(uint32_t submissions) {
  api_.vkDestroyQueryPool(device_.handle(), std::exchange(timestamps_, VK_NULL_HANDLE), nullptr);
  const VkQueryPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                   .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                   .queryCount = 2 * submissions};
  check(api_.vkCreateQueryPool(device_.handle(), &pool, nullptr, &timestamps_), "create timestamps");
  stamps_ = 0;
}

std::vector<double> Timeline::take_stamps() {
  std::vector<uint64_t> ticks(stamps_);
  check(api_.vkGetQueryPoolResults(device_.handle(), timestamps_, 0, stamps_, ticks.size() * sizeof(uint64_t),
                                   ticks.data(), sizeof(uint64_t), VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "read the GPU's clock");
  api_.vkDestroyQueryPool(device_.handle(), std::exchange(timestamps_, VK_NULL_HANDLE), nullptr);
  std::vector<double> seconds(ticks.size());
  for (size_t i = 0; i < ticks.size(); ++i) seconds[i] = (ticks[i] - ticks[0]) * device_.adapter().seconds_per_tick;
  return seconds;
}

Timeline::Ticket Timeline::enqueue(std::span<const VkCommandBuffer> buffers, Ticket after) {
  const uint32_t waits = after.semaphore != VK_NULL_HANDLE && after.semaphore != semaphore_ ? 1 : 0;
  const uint64_t value = last_ + 1;
  const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  const VkTimelineSemaphoreSubmitInfo values{
      VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, nullptr, waits, &after.value, 1, &value};
  const VkSubmitInfo submit{VK_STRUCTURE_TYPE_SUBMIT_INFO,         &values,        waits, &after.semaphore, &stage,
                            static_cast<uint32_t>(buffers.size()), buffers.data(), 1,     &semaphore_};
  check(api_.vkQueueSubmit(queue_.handle(), 1, &submit, VK_NULL_HANDLE), "submit work");
  return {semaphore_, last_ = value};
}

VkCommandBuffer Timeline::stamp() {
  VkCommandBuffer job = begin_job_for_once();
  api_.vkCmdResetQueryPool(job, timestamps_, stamps_, 1);
  api_.vkCmdWriteTimestamp(job, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps_, stamps_++);
  check(api_.vkEndCommandBuffer(job), "record commands");
  return job;
}

VkCommandBuffer Timeline::begin_job_for_once() { return used_once_.emplace_back(queue_.begin_job()); }

}  // namespace ridge::vulkan
