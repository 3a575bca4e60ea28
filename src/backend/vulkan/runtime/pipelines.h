#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <semaphore>
#include <span>
#include <string>

#include "backend/gpu/dispatch.h"
#include "backend/vulkan/runtime/device.h"
#include "backend/vulkan/runtime/pipeline_cache.h"

namespace ridge::vulkan {

// Compiles pipelines on first use and keeps them. All share one layout: storage buffers, pushed, and push constants.
class Pipelines final : public gpu::Pipelines {
 public:
  Pipelines(const Device& device, const std::string& cache_folder);
  ~Pipelines() override;
  Pipelines(const Pipelines&) = delete;
  Pipelines& operator=(const Pipelines&) = delete;

  void prepare(const gpu::Dispatches& dispatches) override;
  void prepare_ahead(std::span<const gpu::PipelineKey> keys, const Instruments::Progress& progress) override;
  std::vector<CompiledKernel> describe(std::span<const gpu::PipelineKey> keys,
                                       const Instruments::Progress& progress) const override;

  VkPipeline prepared(const gpu::PipelineKey& key) const;
  VkPipelineLayout layout() const { return layout_; }

 private:
  struct Entry {
    std::mutex compiling;
    VkPipeline pipeline = VK_NULL_HANDLE;
    std::atomic<VkResult> result = VK_NOT_READY;
  };
  using Entries = std::map<gpu::PipelineKey, Entry>;

  std::vector<Entries::pointer> find_missing(std::span<const gpu::PipelineKey> keys);
  void compile_once(const gpu::PipelineKey& key, Entry& entry);
  VkResult compile(const gpu::PipelineKey& key, VkPipelineCreateFlags capture, VkPipeline& pipeline) const;

  const Device& device_;
  PipelineCache cache_;
  VkDescriptorSetLayout set_layout_ = VK_NULL_HANDLE;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  mutable std::mutex lookup_;  // of `pipelines_`
  Entries pipelines_;
  std::binary_semaphore turn_{1};
  std::atomic<uint32_t> preparing_ahead_ = 0;
};

}  // namespace ridge::vulkan
