#pragma once

#include <map>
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

  void prepare(const Dispatches& dispatches) override;
  void prepare_ahead(std::span<const PipelineKey> keys, const Instruments::Progress& progress) override;
  std::vector<CompiledKernel> describe(std::span<const PipelineKey> keys,
                                       const Instruments::Progress& progress) const override;

  VkPipeline prepared(const PipelineKey& key) const { return pipelines_.at(key).pipeline; }
  VkPipelineLayout layout() const { return layout_; }

 private:
  struct Entry {
    VkPipeline pipeline = VK_NULL_HANDLE;
    VkResult result = VK_NOT_READY;
  };

  void compile_missing(std::span<const PipelineKey> keys, const Instruments::Progress& progress);
  VkResult compile(const PipelineKey& key, VkPipelineCreateFlags capture, VkPipeline& pipeline) const;

  const Device& device_;
  PipelineCache cache_;
  VkDescriptorSetLayout set_layout_ = VK_NULL_HANDLE;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  std::map<PipelineKey, Entry> pipelines_;
};

}  // namespace ridge::vulkan
