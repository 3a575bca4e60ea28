#include "backend/vulkan/runtime/commands.h"

#include <algorithm>

namespace ridge::vulkan {
namespace {

// Drivers reset a GPU whose job runs for seconds. This is under 200 ms on anything that does 3 TOP/s.
constexpr double kMostOperationsPerJob = 5e11;

constexpr VkPipelineStageFlags kCompute = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
constexpr VkPipelineStageFlags kAllWork = kCompute | VK_PIPELINE_STAGE_TRANSFER_BIT;

VkAccessFlags accesses(VkPipelineStageFlags stages) {
  VkAccessFlags flags = 0;
  if ((stages & kCompute) != 0) flags |= VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT;
  if ((stages & VK_PIPELINE_STAGE_TRANSFER_BIT) != 0)
    flags |= VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  if ((stages & VK_PIPELINE_STAGE_HOST_BIT) != 0) flags |= VK_ACCESS_HOST_READ_BIT;
  return flags;
}

bool conflicts(std::span<const Binding> earlier, std::span<const Binding> later) {
  return std::ranges::any_of(later, [&](Binding b) {
    return std::ranges::any_of(earlier, [&](Binding a) { return a.buffer == b.buffer && (a.written || b.written); });
  });
}

}  // namespace

Commands::Commands(const Device& device) : device_(device), api_(device.api()) {
  begin_job();
  barrier(kAllWork, kAllWork);
}

Commands::~Commands() {
  api_.vkFreeCommandBuffers(device_.handle(), device_.queue().pool(), jobs_.size(), jobs_.data());
  api_.vkDestroyQueryPool(device_.handle(), timestamps_, nullptr);
}

void Commands::dispatch(const Dispatches& dispatches, Pipelines& pipelines,
                        std::span<const std::shared_ptr<Buffer>> buffers, bool timed) {
  pipelines.prepare(dispatches);
  computes_ = true;
  if (timed) start_timing(dispatches.size());
  std::vector<Binding> in_flight;
  double operations = 0;
  for (const Dispatch& dispatch : dispatches) {
    if (operations > 0 && operations + dispatch.operations > kMostOperationsPerJob) {
      end_job();
      begin_job();
      operations = 0;
    }
    if (timed || conflicts(in_flight, dispatch.bindings)) {
      barrier(kCompute, kCompute);
      in_flight.clear();
    }
    record(dispatch, pipelines, buffers);
    if (timed)
      api_.vkCmdWriteTimestamp(jobs_.back(), VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, timestamps_, timestamp_count_++);
    in_flight.insert(in_flight.end(), dispatch.bindings.begin(), dispatch.bindings.end());
    operations += dispatch.operations;
  }
}

void Commands::copy(const Buffer& from, const Buffer& to, std::span<const VkBufferCopy> regions) {
  api_.vkCmdCopyBuffer(jobs_.back(), from.handle(), to.handle(), regions.size(), regions.data());
}

void Commands::fill(const Buffer& buffer, uint32_t word) {
  api_.vkCmdFillBuffer(jobs_.back(), buffer.handle(), 0, VK_WHOLE_SIZE, word);
}

std::span<const VkCommandBuffer> Commands::finish() {
  if (recording_) {
    barrier(kAllWork, VK_PIPELINE_STAGE_HOST_BIT);
    end_job();
    recording_ = false;
  }
  return jobs_;
}

void Commands::run() { device_.queue().run(finish(), computes_); }

std::vector<double> Commands::seconds() const {
  std::vector<uint64_t> ticks(timestamp_count_);
  check(api_.vkGetQueryPoolResults(device_.handle(), timestamps_, 0, timestamp_count_, ticks.size() * sizeof(uint64_t),
                                   ticks.data(), sizeof(uint64_t), VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "read the GPU's clock");
  std::vector<double> seconds(ticks.size() - 1);
  for (size_t i = 0; i < seconds.size(); ++i)
    seconds[i] = (ticks[i + 1] - ticks[i]) * device_.adapter().seconds_per_tick;
  return seconds;
}

void Commands::begin_job() { jobs_.push_back(device_.queue().begin_job()); }

void Commands::end_job() { check(api_.vkEndCommandBuffer(jobs_.back()), "record commands"); }

void Commands::barrier(VkPipelineStageFlags from, VkPipelineStageFlags to) {
  const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, accesses(from), accesses(to)};
  api_.vkCmdPipelineBarrier(jobs_.back(), from, to, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

void Commands::start_timing(uint32_t dispatches) {
  const VkQueryPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                   .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                   .queryCount = dispatches + 1};
  check(api_.vkCreateQueryPool(device_.handle(), &pool, nullptr, &timestamps_), "create timestamps");
  api_.vkCmdResetQueryPool(jobs_.back(), timestamps_, 0, pool.queryCount);
  api_.vkCmdWriteTimestamp(jobs_.back(), VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, timestamps_, timestamp_count_++);
}

void Commands::record(const Dispatch& dispatch, const Pipelines& pipelines,
                      std::span<const std::shared_ptr<Buffer>> buffers) {
  std::array<VkDescriptorBufferInfo, kMostBindings> ranges{};
  std::array<VkWriteDescriptorSet, kMostBindings> descriptors{};
  for (uint32_t i = 0; i < dispatch.bindings.size(); ++i) {
    ranges.at(i) = {buffers[dispatch.bindings[i].buffer]->handle(), 0, VK_WHOLE_SIZE};
    descriptors[i] = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                      .dstBinding = i,
                      .descriptorCount = 1,
                      .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                      .pBufferInfo = &ranges[i]};
  }
  VkCommandBuffer job = jobs_.back();
  api_.vkCmdBindPipeline(job, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines.prepared(dispatch.pipeline));
  api_.vkCmdPushDescriptorSetKHR(job, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines.layout(), 0, dispatch.bindings.size(),
                                 descriptors.data());
  api_.vkCmdPushConstants(job, pipelines.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                          dispatch.arguments.size() * sizeof(uint32_t), dispatch.arguments.data());
  api_.vkCmdDispatch(job, dispatch.groups[0], dispatch.groups[1], dispatch.groups[2]);
}

}  // namespace ridge::vulkan
