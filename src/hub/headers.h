// What can be known of a model on the hub without downloading its weights.

#pragma once

#include <string>
#include <vector>

#include "format/checkpoint.h"
#include "hub/repository.h"

namespace ridge::hub {

struct RemoteModel {
  Repository repository;
  Listing listing;
  std::vector<std::string> parts;  // of a GGUF or HFQ file; none for the safetensors folder

  // Throws InputError for a file that the repository lacks or withholds.
  std::vector<RemoteFile> files(const std::vector<std::string>& paths) const;
  std::vector<RemoteFile> weights() const;
};

// A folder's config.json, as a checkpoint without tensors.
Checkpoint read_settings(const RemoteModel& model);

// Has the model's keys, its sidecars and blank tensors. Its path is the model's name. Nothing enters the cache.
Checkpoint read_headers(const RemoteModel& model);

}  // namespace ridge::hub
