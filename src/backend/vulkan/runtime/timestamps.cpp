#include "backend/vulkan/runtime/timestamps.h"

namespace ridge::vulkan {

Timestamps::Timestamps(const Device& device, uint32_t count)
    : device_(device), count_(count), pool_(device.handle(), device.api().vkDestroyQueryPool) {
  const VkQueryPoolCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = count};
  check(device.api().vkCreateQueryPool(device.handle(), &info, nullptr, pool_.put()), "create timestamps");
}

void Timestamps::reset(VkCommandBuffer job) const { device_.api().vkCmdResetQueryPool(job, pool_.get(), 0, count_); }

void Timestamps::write(VkCommandBuffer job, VkPipelineStageFlagBits after, uint32_t index) const {
  device_.api().vkCmdWriteTimestamp(job, after, pool_.get(), index);
}

std::vector<uint64_t> Timestamps::ticks() const {
  std::vector<uint64_t> ticks(count_);
  check(device_.api().vkGetQueryPoolResults(device_.handle(), pool_.get(), 0, count_, count_ * sizeof(uint64_t),
                                            ticks.data(), sizeof(uint64_t),
                                            VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "read the GPU's clock");
  return ticks;
}

}  // namespace ridge::vulkan
