// The reader of Hugging Face folders.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "format/checkpoint.h"

namespace ridge {

inline constexpr std::string_view kConfigName = "config.json";
inline constexpr std::string_view kWeightsName = "model.safetensors";
inline constexpr std::string_view kShardIndexName = "model.safetensors.index.json";

// Reads a Hugging Face folder: its configuration and its safetensors files.
Checkpoint::Contents read_safetensors_folder(const std::filesystem::path& folder, Reading reading);

// The files that a shard index names, each once. All are plain names, without a folder.
std::vector<std::string> shard_names(const std::filesystem::path& index);

}  // namespace ridge
