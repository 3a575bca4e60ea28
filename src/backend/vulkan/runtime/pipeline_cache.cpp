#include "backend/vulkan/runtime/pipeline_cache.h"

#include <algorithm>

#include "backend/vulkan/runtime/shaders.h"
#include "base/cache_file.h"

namespace ridge::vulkan {
namespace {

constexpr const char* kExtension = ".pipelines";
constexpr size_t kMostFiles = 4;

}  // namespace

// The content starts with Vulkan's own version field. Drivers trust the rest, hence the file's fingerprint.
PipelineCache::PipelineCache(const Device& device, const std::string& folder) : device_(device) {
  const DeviceDetails& details = device.adapter().details;
  std::string stored;
  if (!folder.empty()) {
    path_ = folder + "/" + fingerprint(details.hardware + details.driver + shaders_fingerprint()) + kExtension;
    stored = read_cache_file(path_).value_or("");
  }
  const VkPipelineCacheCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                       .initialDataSize = stored.size(),
                                       .pInitialData = stored.data()};
  check(device.api().vkCreatePipelineCache(device.handle(), &info, nullptr, &cache_), "create a pipeline cache");
  stored_bytes_ = std::max(stored_bytes_, stored.size());
}

PipelineCache::~PipelineCache() {
  save();
  device_.api().vkDestroyPipelineCache(device_.handle(), cache_, nullptr);
}

void PipelineCache::save() noexcept {
  const std::scoped_lock lock(saving_);
  if (path_.empty() || !changed_.exchange(false)) return;
  const auto get = device_.api().vkGetPipelineCacheData;
  size_t bytes = 0;
  if (get(device_.handle(), cache_, &bytes, nullptr) != VK_SUCCESS || bytes <= stored_bytes_) return;
  try {
    std::string data(bytes, '\0');
    if (get(device_.handle(), cache_, &bytes, data.data()) != VK_SUCCESS) return;
    data.resize(bytes);
    if (write_cache_file(path_, data)) stored_bytes_ = bytes;
    prune_cache_files(std::filesystem::path(path_).parent_path(), kExtension, kMostFiles);
  } catch (const std::exception&) {
    changed_ = true;
  }
}

}  // namespace ridge::vulkan
