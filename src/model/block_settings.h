#pragma once

// Reads a block drafter's settings, which each of its trainers spells differently, and sets them apart from those of
// an ordinary decoder.

#include <cstdint>
#include <optional>
#include <vector>

#include "format/checkpoint.h"
#include "graph/ops.h"

namespace ridge {

inline constexpr std::string_view kBlockArchitecture = "dflash";
inline constexpr std::string_view kAssistantType = "muse_glimmer_assistant";  // a folder's model_type

struct BlockSettings {
  struct Layer {
    uint32_t window = 0;
    bool causal = false;
  };

  std::vector<uint32_t> taps;  // the model's layers whose input is read
  std::vector<Layer> layers;
  uint32_t size = 0;
  uint32_t mask_token = 0;
  bool anchor_drafts = false;
  RopePairing pairing = RopePairing::Halves;
  std::optional<float> embedding_scale;  // a folder leaves it to the model
  std::optional<float> score_scale;      // of attention, if it is not the usual one
  float logit_scale = 1;
  float logit_cap = 0;
  uint32_t convolution_taps = 0;  // 0 without convolutions
  uint32_t convolution_group = 0;
  uint32_t selector_rank = 0;  // 0 without a selector
  uint32_t selector_candidates = 0;

  // What the drafter says of its model, if anything.
  std::optional<int64_t> target_layers;
  std::optional<int64_t> target_width;
  std::optional<int64_t> vocabulary;
};

// Throws InputError for a setting that is missing or out of range, or that Ridge does not compute.
BlockSettings read_block_settings(const Checkpoint& drafter, uint32_t layers, bool has_markov_head,
                                  std::string_view model_architecture);

// The drafter without those settings, and in a folder's case with the rest of them and its tensors where a model has
// them. It must not outlive `drafter`.
Checkpoint as_decoder(const Checkpoint& drafter);

}  // namespace ridge
