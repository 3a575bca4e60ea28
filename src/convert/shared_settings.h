#pragma once

// The settings that GGUF and Hugging Face both have, under different names.

#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "convert/tensors.h"
#include "model/settings.h"

namespace ridge {

struct SharedSettings {
  std::vector<std::pair<Names, uint32_t>> counts;
  uint32_t head_size = 0;
  float epsilon = 0;
  uint32_t draft_layers = 0;
  std::vector<bool> recurrent;  // for each layer and draft layer

  // RoPE's, whose Hugging Face names lie within "rope_parameters".
  std::string_view rope_kind;  // "default", "linear" or "yarn"
  std::vector<std::pair<Names, double>> rope_reals;
  std::optional<uint32_t> original_context;
  uint32_t turned_values = 0;
  std::vector<int64_t> rope_sections;

  std::vector<std::pair<Names, double>> sampling;  // all but top-k, which is an integer
};

// Throws InputError for a setting that the other container cannot express.
SharedSettings read_shared_settings(const Checkpoint& checkpoint, const Model& model,
                                    std::span<const SourceTensor> tensors);

// GGUF states llama3's scaling as a tensor of divisors. Empty for any other.
std::vector<float> rope_divisors(const Checkpoint& checkpoint, const Model& model);

}  // namespace ridge
