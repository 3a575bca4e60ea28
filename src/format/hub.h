#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

namespace ridge {

struct DownloadProgress {
  std::string_view file;
  uint64_t done = 0;  // bytes, those of an earlier attempt included; equals `total` in a file's last report
  uint64_t total = 0;
};

// Called often while a file arrives. It may throw to stop the download, which the next attempt resumes.
using ProgressCallback = std::function<void(const DownloadProgress&)>;

// Turns MODEL as users write it into a path for Checkpoint::open. A local path stays as it is. owner/repo[:quant] is
// taken from the Hugging Face cache without using the network, or else downloaded into that cache.
std::filesystem::path locate_model(std::string_view model, const ProgressCallback& progress = {});

// Asks the hub even if the model is cached, and downloads what has changed.
std::filesystem::path pull_model(std::string_view model, const ProgressCallback& progress = {});

}  // namespace ridge
