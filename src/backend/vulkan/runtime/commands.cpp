#include "backend/vulkan/runtime/commands.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace ridge::vulkan {
namespace {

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
  dispatches_ = dispatches;
  pieces_ = device_.pacer().cut(dispatches);
  const bool stamped = timed || device_.pacer().is_long(dispatches);
  if (stamped) start_timing(pieces_.size());
  std::vector<Binding> in_flight;
  uint32_t job = 0;
  for (const Piece& piece : pieces_) {
    if (piece.job != std::exchange(job, piece.job)) {
      end_job();
      begin_job();
    }
    const std::vector<Binding>& bindings = dispatches[piece.dispatch].bindings;
    if (timed || conflicts(in_flight, bindings)) {
      barrier(kCompute, kCompute);
      in_flight.clear();
    }
    record(piece, pipelines, buffers);
    if (stamped)
      api_.vkCmdWriteTimestamp(jobs_.back(), VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, timestamps_, timestamp_count_++);
    in_flight.insert(in_flight.end(), bindings.begin(), bindings.end());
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

void Commands::run() {
  const auto start = std::chrono::steady_clock::now();
  device_.queue().run(finish(), computes_);
  waited_seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

bool Commands::review() const {
  return timestamps_ == VK_NULL_HANDLE ? device_.pacer().review_untimed(dispatches_, waited_seconds_)
                                       : device_.pacer().review(dispatches_, pieces_, piece_seconds());
}

std::vector<double> Commands::seconds() const {
  const std::vector<double> pieces = piece_seconds();
  std::vector<double> seconds(dispatches_.size());
  for (size_t i = 0; i < pieces.size(); ++i) seconds[pieces_[i].dispatch] += pieces[i];
  return seconds;
}

std::vector<double> Commands::piece_seconds() const {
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

void Commands::start_timing(uint32_t pieces) {
  const VkQueryPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                   .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                   .queryCount = pieces + 1};
  check(api_.vkCreateQueryPool(device_.handle(), &pool, nullptr, &timestamps_), "create timestamps");
  api_.vkCmdResetQueryPool(jobs_.back(), timestamps_, 0, pool.queryCount);
  api_.vkCmdWriteTimestamp(jobs_.back(), VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, timestamps_, timestamp_count_++);
}

void Commands::record(const Piece& piece, const Pipelines& pipelines,
                      std::span<const std::shared_ptr<Buffer>> buffers) {
  const Dispatch& dispatch = dispatches_[piece.dispatch];
  Words arguments = dispatch.arguments;
  if (dispatch.divisible) std::ranges::copy(std::array{piece.pass, piece.passes}, arguments.end() - 2);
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
  api_.vkCmdPushConstants(job, pipelines.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, arguments.size() * sizeof(uint32_t),
                          arguments.data());
  api_.vkCmdDispatch(job, dispatch.groups[0], dispatch.groups[1], dispatch.groups[2]);
}

}  // namespace ridge::vulkan
