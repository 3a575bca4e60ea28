#pragma once

// Block drafters with seeded random weights, for the models of small_model.h.

#include <cmath>
#include <random>
#include <utility>
#include <vector>

#include "format/matrix_views.h"
#include "graph/block_plan.h"
#include "support/small_model.h"

namespace ridge::test {

class SmallDrafter {
 public:
  enum class Kind { DFlash, DFlash2, DSpark };

  // Blocks of 8. Its first layer has a window of 20, and its second sees everything. DSpark scores the even tokens.
  static BlockNetwork network(const Plan& model, Kind kind) { return SmallDrafter().build(model, kind); }
  static Plan add_to(const Plan& model, Kind kind) { return with_block_network(model, network(model, kind)); }

 private:
  static constexpr uint32_t kRank = 8;
  static constexpr uint32_t kGroup = 16;

  BlockNetwork build(const Plan& model, Kind kind) {
    BlockNetwork network{.taps = {static_cast<uint32_t>(model.layers.size()), 0},
                         .merge = matrix(kSmallWidth, 2 * kSmallWidth),
                         .merge_norm = norm(kSmallWidth),
                         .embedding = {std::get<Embed>(model.ops[0]).table},
                         .layers = {layer(20, kind), layer(0, kind)},
                         .output_norm = norm(kSmallWidth),
                         .output = std::get<Project>(model.ops[model.ops.size() - 2]).parts[0].weight,
                         .block = {.name = "DFlash", .size = 8, .mask_token = kSmallVocabulary - 1}};
    BlockDraft& block = network.block;
    if (kind == Kind::DFlash2) {
      block.name = "DFlash2";
      block.selector = {matrix(kSmallVocabulary, kRank, 4), matrix(kSmallVocabulary, kRank, 4), 6};
      network.extras = {matrix(kRank)};
    }
    if (kind == Kind::DSpark) {
      block.name = "DSpark";
      block.anchor_drafts = true;
      for (uint32_t token = 0; token < kSmallVocabulary; token += 2) block.columns.fixed.push_back(token);
      network.output = matrix(kSmallVocabulary / 2, kSmallWidth, 2);
      network.markov = {matrix(kSmallVocabulary, kRank, 4), matrix(kSmallVocabulary / 2, kRank, 2)};
      network.extras = {matrix(1), {0.5F}};
      block.confidence = {network.markov->table, normal(kRank, 0, 0.3F)};
    }
    return network;
  }

  BlockNetwork::Layer layer(uint32_t window, Kind kind) {
    const auto branch = [&] {
      BlockNetwork::Branch made{norm(kSmallWidth), matrix(kSmallWidth, 64, 4)};
      if (kind == Kind::DFlash2)
        made.convolutions = {matrix(4 * kSmallWidth / kGroup), normal(size_t{4} * kSmallWidth, 0, 0.5F), kGroup};
      return made;
    };
    return {.mixing = branch(),
            .query = {matrix(64)},
            .key_and_value = {{matrix(32)}, {matrix(32)}},
            .attention = {.heads = 2,
                          .kv_heads = 1,
                          .head_size = 32,
                          .query_norm = norm(32),
                          .key_norm = norm(32),
                          .rope = {{1, 0.3F, 0.1F, 0.03F}},
                          .window = window,
                          .causal = false},
            .feeding_forward = branch(),
            .gate = matrix(64),
            .up = matrix(64)};
  }

  std::vector<float> normal(size_t count, float mean, float deviation) {
    std::vector<float> values(count);
    std::normal_distribution<float> distribution(mean, deviation);
    for (float& value : values) value = distribution(random_);
    return values;
  }

  Matrix matrix(uint32_t rows, uint32_t columns = kSmallWidth, float gain = 1) {
    return float_matrix(normal(size_t{rows} * columns, 0, gain / std::sqrt(static_cast<float>(columns))), columns);
  }

  Norm norm(uint32_t width) { return {normal(width, 1, 0.2F), 1e-6F}; }

  std::mt19937 random_{2};  // NOLINT(bugprone-random-generator-seed)
};

}  // namespace ridge::test
