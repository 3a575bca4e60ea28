#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "backend/vulkan/runtime/device.h"

namespace ridge::vulkan {

// The driver's compiled code, kept in a file for each device, driver and build. Without a folder it lasts one run.
class PipelineCache {
 public:
  PipelineCache(const Device& device, const std::string& folder);
  ~PipelineCache();
  PipelineCache(const PipelineCache&) = delete;
  PipelineCache& operator=(const PipelineCache&) = delete;

  VkPipelineCache handle() const { return cache_; }
  void note_change() { changed_ = true; }

  // Writes the file if the driver has added to it. A failure only costs the next run time.
  void save() noexcept;

 private:
  const Device& device_;
  std::string path_;
  VkPipelineCache cache_ = VK_NULL_HANDLE;
  size_t stored_bytes_ = sizeof(VkPipelineCacheHeaderVersionOne);
  std::atomic<bool> changed_ = false;
  std::mutex saving_;
};

}  // namespace ridge::vulkan
