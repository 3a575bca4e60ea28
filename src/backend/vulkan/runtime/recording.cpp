#include "backend/vulkan/runtime/recording.h"

#include <algorithm>
#include <array>

#include "backend/vulkan/runtime/buffer.h"

namespace ridge::vulkan {
namespace {

constexpr VkPipelineStageFlagBits kCompute = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
constexpr VkPipelineStageFlags kAllWork = kCompute | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kShaderAccess = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT;
constexpr VkAccessFlags kAllAccess = kShaderAccess | VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;

VkBuffer handle_of(const gpu::Buffer& buffer) { return static_cast<const Buffer&>(buffer).handle(); }

}  // namespace

Recording::Recording(const Device& device, const Pipelines& pipelines, VkCommandPool pool)
    : device_(device), api_(device.api()), pipelines_(pipelines), pool_(pool) {
  add_job();
}

Recording::~Recording() { api_.vkFreeCommandBuffers(device_.handle(), pool_, jobs_.size(), jobs_.data()); }

void Recording::dispatch(const gpu::Dispatch& dispatch, std::span<const uint32_t> arguments,
                         const gpu::Buffers& buffers) {
  std::array<VkDescriptorBufferInfo, gpu::kMostBindings> ranges{};
  std::array<VkWriteDescriptorSet, gpu::kMostBindings> descriptors{};
  for (uint32_t i = 0; i < dispatch.bindings.size(); ++i) {
    ranges.at(i) = {handle_of(*buffers[dispatch.bindings[i].buffer]), 0, VK_WHOLE_SIZE};
    descriptors[i] = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                      .dstBinding = dispatch.bindings[i].number,
                      .descriptorCount = 1,
                      .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                      .pBufferInfo = &ranges[i]};
  }
  VkCommandBuffer job = jobs_.back();
  api_.vkCmdBindPipeline(job, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_.prepared(dispatch.pipeline));
  api_.vkCmdPushDescriptorSetKHR(job, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_.layout(), 0, dispatch.bindings.size(),
                                 descriptors.data());
  if (!arguments.empty()) {
    api_.vkCmdPushConstants(job, pipelines_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, arguments.size_bytes(),
                            arguments.data());
  }
  api_.vkCmdDispatch(job, dispatch.groups[0], dispatch.groups[1], dispatch.groups[2]);
}

void Recording::copy(const gpu::Buffer& from, const gpu::Buffer& to, std::span<const gpu::CopyRegion> regions) {
  std::vector<VkBufferCopy> copies(regions.size());
  std::ranges::transform(regions, copies.begin(), [](const gpu::CopyRegion& region) {
    return VkBufferCopy{.srcOffset = region.from, .dstOffset = region.to, .size = region.bytes};
  });
  api_.vkCmdCopyBuffer(jobs_.back(), handle_of(from), handle_of(to), copies.size(), copies.data());
}

void Recording::fill(const gpu::Buffer& buffer, uint32_t word) {
  api_.vkCmdFillBuffer(jobs_.back(), handle_of(buffer), 0, VK_WHOLE_SIZE, word);
}

void Recording::publish(gpu::Consumer consumer) {
  switch (consumer) {
    case gpu::Consumer::AnyWork:
      return memory_barrier(kAllWork, kAllWork, kAllAccess, kAllAccess);
    case gpu::Consumer::Copies:
      return memory_barrier(VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT,
                            VK_ACCESS_MEMORY_WRITE_BIT, VK_ACCESS_TRANSFER_WRITE_BIT);
    case gpu::Consumer::Host:
      return memory_barrier(kAllWork, VK_PIPELINE_STAGE_HOST_BIT, kAllAccess, VK_ACCESS_HOST_READ_BIT);
  }
}

// Shader writes among the earlier accesses make RADV write back and invalidate the whole L2 cache. Fenced kernels have
// made their writes available themselves.
void Recording::barrier(std::span<const gpu::Dispatch> finished) {
  memory_barrier(kCompute, kCompute, finished[0].pipeline.fenced ? 0 : kShaderAccess, kShaderAccess);
}

void Recording::split() {
  finish();
  add_job();
}

void Recording::reserve_stamps(uint32_t count) { timestamps_.emplace(device_, count).reset(jobs_.back()); }

void Recording::stamp() { timestamps_->write(jobs_.back(), kCompute, stamps_++); }

std::vector<double> Recording::stamped_seconds() const {
  const std::vector<uint64_t> ticks = timestamps_->ticks();
  std::vector<double> seconds(ticks.size() - 1);
  for (size_t i = 0; i < seconds.size(); ++i)
    seconds[i] = (ticks[i + 1] - ticks[i]) * device_.adapter().seconds_per_tick;
  return seconds;
}

void Recording::finish() { check(api_.vkEndCommandBuffer(jobs_.back()), "record commands"); }

void Recording::restart() {
  for (; jobs_.size() > 1; jobs_.pop_back()) api_.vkFreeCommandBuffers(device_.handle(), pool_, 1, &jobs_.back());
  check(api_.vkResetCommandBuffer(jobs_.back(), 0), "reset a command buffer");
  timestamps_.reset();
  stamps_ = 0;
  begin_job();
}

void Recording::add_job() {
  const VkCommandBufferAllocateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_, .commandBufferCount = 1};
  VkCommandBuffer job = VK_NULL_HANDLE;
  check(api_.vkAllocateCommandBuffers(device_.handle(), &info, &job), "allocate a command buffer");
  jobs_.push_back(job);
  begin_job();
}

void Recording::begin_job() {
  const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(api_.vkBeginCommandBuffer(jobs_.back(), &info), "begin a command buffer");
}

void Recording::memory_barrier(VkPipelineStageFlags from, VkPipelineStageFlags to, VkAccessFlags earlier,
                               VkAccessFlags later) {
  const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, earlier, later};
  api_.vkCmdPipelineBarrier(jobs_.back(), from, to, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

}  // namespace ridge::vulkan
