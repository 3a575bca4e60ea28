#pragma once

// Reads a tower's dimensions, and the settings of its image processor.

#include <cstdint>
#include <optional>
#include <string>

#include "model/shape.h"
#include "model/towers/tower.h"

namespace ridge {

inline constexpr uint32_t kWidestTower = 1 << 14;
inline constexpr uint32_t kMostTilePatches = 1 << 14;
inline constexpr uint32_t kLargestPatch = 64;
inline constexpr uint32_t kLargestMerge = 16;

// The keys after "clip.vision." in an mmproj file, "ARCHITECTURE.vision." in Ollama's, or "vision_config.".
Settings tower_settings(const Checkpoint& checkpoint);

// What transformers takes for the dimensions that config.json leaves out.
struct TowerDefaults {
  uint32_t layers = 0;
  uint32_t width = 0;
  uint32_t heads = 0;
};

// Leaves the feed-forward width to the tensors, since Ollama does not state it.
Shape read_tower_shape(const Settings& settings, const TowerDefaults& defaults);

// A folder has these in files of their own, and a GGUF among the tower's keys.
class ProcessorSettings {
 public:
  explicit ProcessorSettings(const Settings& tower);

  // A whole number above 0, or nothing if it is absent. One over the limit counts as the limit.
  std::optional<uint32_t> count(Names names, uint32_t limit) const;
  bool flag(Names names, bool fallback) const { return metadata().flag(key(names)).value_or(fallback); }

  // Replaces what the checkpoint states of the mean, the deviation and the resampling.
  void apply_to(Tower& tower) const;

 private:
  const Metadata& metadata() const { return tower_.from_gguf() ? tower_.metadata() : from_files_; }
  std::string key(Names names) const;
  void read_channels(Names names, double lowest, std::array<float, 3>& values) const;
  [[noreturn]] void refuse(Names names, std::string_view need) const;

  Settings tower_;
  Metadata from_files_;
  std::string prefix_;
};

}  // namespace ridge
