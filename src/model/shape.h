#pragma once

// Reads and checks a model's dimensions.

#include <cstdint>
#include <optional>

#include "model/settings.h"

namespace ridge {

// Bounds that keep products of dimensions within 32 bits.
inline constexpr uint32_t kMaxLayers = 1024;
inline constexpr uint32_t kMaxHeads = 1024;
inline constexpr uint32_t kMaxWidth = 1 << 20;
inline constexpr uint32_t kMaxContext = 1 << 24;  // positions are exact in f32
inline constexpr uint32_t kMaxWindow = 1 << 20;

// The dimensions that all architectures share.
struct Shape {
  uint32_t layers = 0;
  uint32_t draft_layers = 0;  // multi-token prediction blocks, which a GGUF numbers after the layers
  uint32_t width = 0;
  uint32_t feed_forward = 0;
  uint32_t experts = 0;  // routed; 0 in a dense model
  uint32_t chosen_experts = 0;
  uint32_t expert_width = 0;
  uint32_t shared_width = 0;  // of the shared expert, if there is one
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  uint32_t context = 0;
  uint32_t window = 0;  // of every layer, if they share one
  float epsilon = 0;
  bool gated_queries = false;  // attn_q also gives a gate for each value of a head

  uint32_t query_width() const { return heads * head_size; }
  uint32_t kv_width() const { return kv_heads * head_size; }
};

// Fills in the fields about experts.
void read_experts(const Settings& settings, Shape& shape);

// Also refuses the settings that ask for something no architecture here computes.
Shape read_shape(const Settings& settings, bool has_experts, std::optional<uint32_t> usual_heads = {});

// The same for an architecture that reads each layer's window itself.
Shape read_windowed_shape(const Settings& settings, bool has_experts, std::optional<uint32_t> usual_heads = {});

// A Mistral folder is a Llama one whose layers may all have a window.
Shape read_mistral_shape(const Settings& settings);

// A SmolVLM or Idefics3 folder holds a Llama model under its "text_config".
Shape read_idefics_shape(const Settings& settings);

}  // namespace ridge
