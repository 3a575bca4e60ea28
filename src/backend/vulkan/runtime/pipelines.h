#pragma once

#include <map>
#include <span>
#include <string>

#include "backend/gpu/dispatch.h"
#include "backend/vulkan/runtime/device.h"
#include "backend/vulkan/runtime/pipeline_cache.h"

namespace ridge::vulkan {

// Compiles pipelines on first use and keeps them. All share one layout: storage buffers, pushed, and push constants.
class Pipelines {
 public:
  Pipelines(const Device& device, const std::string& cache_folder);
  ~Pipelines();
  Pipelines(const Pipelines&) = delete;
  Pipelines& operator=(const Pipelines&) = delete;

  // Compiles those that are new, in parallel.
  void prepare(const Dispatches& dispatches);

  // The same for many, which are then stored for later runs. One that fails is left to `prepare` to report.
  void prepare_ahead(std::span<const PipelineKey> keys, const Instruments::Progress& progress);

  // Compiles each afresh, in parallel, and asks the driver about it.
  std::vector<CompiledKernel> describe(std::span<const PipelineKey> keys, const Instruments::Progress& progress) const;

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
