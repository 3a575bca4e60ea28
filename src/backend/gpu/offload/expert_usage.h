#pragma once

// How busy each routed expert has lately been: a count of its tokens, in which old ones fade.

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "graph/ops.h"

namespace ridge::gpu {

class ExpertUsage {
 public:
  // Starts from what an earlier run of the same model saved in the folder, if anything.
  ExpertUsage(std::span<const Mixture* const> layers, const std::filesystem::path& folder);

  std::span<const float> scores(size_t layer) const { return scores_[layer]; }

  // The busiest first.
  std::vector<uint32_t> ranking(size_t layer) const;

  // `tokens` has each expert's share of a batch of `rows` rows.
  void note(size_t layer, std::span<const uint32_t> tokens, uint32_t rows);

  void save() const;

 private:
  void read();

  std::filesystem::path path_;
  std::vector<std::vector<float>> scores_;
};

}  // namespace ridge::gpu
