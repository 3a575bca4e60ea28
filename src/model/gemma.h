#pragma once

// What Gemma 3 and Gemma 4 have in common. Muse Glimmer shares some of it.

#include <array>
#include <string_view>
#include <vector>

#include "graph/plan.h"
#include "model/weights.h"

namespace ridge {

inline constexpr std::array<Names, 2> kGemmaNames{{
    {"ffn_norm", "pre_feedforward_layernorm"},
    {"post_ffw_norm", "post_feedforward_layernorm"},
}};

// Leaves out the sizes that may differ between layers. Those are read from each layer's tensors.
Shape read_gemma_shape(const Settings& settings);

inline constexpr uint32_t kGemmaWindowPeriod = 6;

// An attention op whose cache later ones read.
struct Lender {
  uint32_t op = 0;  // index into Plan::ops
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
};

// An op with its window, its RoPE and the sizes of its heads.
Attention attention_shape(const Settings& settings, const Shape& shape, Weights& weights, uint32_t layer,
                          uint32_t window, const Lender* lender = nullptr);

// Gemma 3's sizes with a long context slow RoPE by 8 in the layers without a window, which Ollama's files do not say.
float unstated_stretch(const Settings& settings);

uint32_t feed_forward_width(const Weights::Scope& layer);

// As Pick::cap.
float logit_cap(const Settings& settings);

// x += N(matrix input; norm)
void add_normed_branch(PlanBuilder& plan, Slice x, const Weights::Scope& layer, std::string_view matrix, Slice input,
                       Norm norm);

// Comes after the last layer: logits = cap tanh(output N(x; norm) / cap), or uncapped if `cap` is 0
Plan finish_capped(PlanBuilder plan, Slice x, Norm norm, Matrix output, float cap);

inline Norm times(float factor, Norm norm) {
  for (float& weight : norm.weight) weight *= factor;
  return norm;
}

}  // namespace ridge
