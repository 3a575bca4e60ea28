#pragma once

// gpu::Recording as command buffers, one for each job.

#include <optional>
#include <span>
#include <vector>

#include "backend/vulkan/runtime/pipelines.h"
#include "backend/vulkan/runtime/timestamps.h"

namespace ridge::vulkan {

class Recording final : public gpu::Recording {
 public:
  Recording(const Device& device, const Pipelines& pipelines, VkCommandPool pool);
  ~Recording() override;
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  void dispatch(const gpu::Dispatch& dispatch, std::span<const uint32_t> arguments,
                const gpu::Buffers& buffers) override;
  void copy(const gpu::Buffer& from, const gpu::Buffer& to, std::span<const gpu::CopyRegion> regions) override;
  void fill(const gpu::Buffer& buffer, uint32_t word) override;
  void publish(gpu::Consumer consumer) override;
  void barrier(std::span<const gpu::Dispatch> finished) override;
  void split() override;
  void reserve_stamps(uint32_t count) override;
  void stamp() override;
  std::vector<double> stamped_seconds() const override;
  void finish() override;
  void restart() override;

  std::span<const VkCommandBuffer> jobs() const { return jobs_; }

 private:
  void add_job();
  void begin_job();
  void memory_barrier(VkPipelineStageFlags from, VkPipelineStageFlags to, VkAccessFlags earlier, VkAccessFlags later);

  const Device& device_;
  const Api& api_;
  const Pipelines& pipelines_;
  VkCommandPool pool_;
  std::vector<VkCommandBuffer> jobs_;
  std::optional<Timestamps> timestamps_;
  uint32_t stamps_ = 0;
};

}  // namespace ridge::vulkan
