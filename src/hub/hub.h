// From a model's name on the Hugging Face hub to its files.

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

#include "base/message.h"
#include "format/checkpoint.h"

namespace ridge {

struct DownloadProgress {
  std::string_view file;
  uint64_t done = 0;  // bytes, those of an earlier attempt included; equals `total` in a file's last report
  uint64_t total = 0;
  std::string_view hash;  // as the hub lists it
};

// Called often while a file arrives. It may throw to stop the download, which the next attempt resumes.
using ProgressCallback = std::function<void(const DownloadProgress&)>;

// Any of them may be left out.
struct DownloadHooks {
  ProgressCallback progress;
  MessageSink note;               // a line for the user, such as why nothing is arriving
  std::function<void()> waiting;  // is called a few times a second between attempts, and may throw as `progress` may

  // These throw to refuse a model before its weights are downloaded. The first gets only a folder's config.json, and
  // the second a checkpoint of blank tensors.
  std::function<void(const Checkpoint&)> check_settings;
  std::function<void(const Checkpoint&)> check_headers;

  // With this, a model's mmproj file is downloaded too, unless it throws. The tower's tensors are blank.
  std::function<void(const Checkpoint& model, const Checkpoint& tower)> check_tower;
};

// What a name without a file stands for.
enum class Wanted { Model, DraftHead, Drafter, Tower };

// Turns MODEL as users write it into a path for Checkpoint::open. A local path stays as it is. owner/repo[:quant] is
// taken from the Hugging Face cache without using the network, or else downloaded into that cache.
std::filesystem::path locate_model(std::string_view model, Wanted wanted, const DownloadHooks& hooks);

// The same, but a name that the cache lacks is refused.
std::filesystem::path locate_cached(std::string_view model, Wanted wanted);

// Opens a local or cached model. Of any other, only the headers are fetched, and its tensors are blank.
Checkpoint open_without_download(std::string_view model, Wanted wanted, const DownloadHooks& hooks);

struct PulledFile {
  std::filesystem::path path;
  bool is_companion = false;  // a draft head, a projector or the like, on which no check was run
};

// Asks the hub even if the model is cached, and downloads what has changed.
PulledFile pull_model(std::string_view model, const DownloadHooks& hooks);

}  // namespace ridge
