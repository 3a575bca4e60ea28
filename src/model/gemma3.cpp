// Gemma 3. Most layers attend within a window, and a branch is normalised again before it is added:
//
//   x = sqrt(d) token_embd[token]
//   each layer:  x += N(attn_output Attention(N(x; attn_norm)); post_attention_norm)
//                x += N(ffn_down (gelu(ffn_gate n) * ffn_up n); post_ffw_norm),  n = N(x; ffn_norm)
//   logits = output N(x; output_norm)

#include <algorithm>
#include <cmath>

#include "graph/plan.h"
#include "model/architectures.h"
#include "model/foreign_settings.h"
#include "model/gemma.h"
#include "model/windows.h"

namespace ridge {
namespace {

// Scores are divided by the root of this. It is a head's size except in the 27B, which a GGUF shows only by its depth.
double score_divisor(const Settings& settings, const Shape& shape, uint32_t head_size) {
  if (!settings.from_gguf()) return settings.positive({"", "query_pre_attn_scalar"}, 256);
  return shape.layers == 62 ? static_cast<double>(shape.width) / shape.heads : head_size;
}

bool written_by_ollama(const Settings& settings) {
  const auto has = [&](std::string_view key) { return settings.contains({key, ""}); };
  const auto sees = [](const Tensor& each) { return each.name.starts_with("v.") || each.name.starts_with("mm."); };
  return has("mm.tokens_per_image") || has("rope.global.freq_base") || has("rope.local.freq_base") ||
         !has("rope.freq_base") || !has("attention.layer_norm_rms_epsilon") ||
         settings.metadata().contains("tokenizer.ggml.add_padding_token") ||
         settings.metadata().contains("tokenizer.ggml.add_unknown_token") ||
         std::ranges::any_of(settings.checkpoint().tensors(), sees);
}

}  // namespace

float unstated_stretch(const Settings& settings) {
  const bool stated = settings.contains({"rope.scaling.factor", ""}) || settings.contains({"rope.scale_linear", ""}) ||
                      settings.text({"rope.scaling.type", ""}).value_or("linear") != "linear";
  const bool is_long = settings.integer({"context_length", ""}) >= 131072;
  return is_long && !stated && written_by_ollama(settings) ? 8 : 1;
}

Plan plan_gemma3(const Settings& settings, const Shape& shape, Weights& weights) {
  refuse_if_set(settings, {"attention.shared_kv_layers", "num_kv_shared_layers"}, "share keys between layers");
  weights.add_names(kGemmaNames);
  const uint32_t d = shape.width;
  const std::vector<uint32_t> windows = read_windows(settings, shape, kGemmaWindowPeriod);
  // Every norm multiplies by 1 + w. Conversion to GGUF has added the 1.
  const float offset = settings.from_gguf() ? 0 : 1;
  const float stretch = unstated_stretch(settings);

  PlanBuilder plan;
  const Slice x = plan.embed_prompt(weights.embedding(), std::sqrt(d));
  for (uint32_t l = 0; l < shape.layers; ++l) {
    plan.begin_layer();
    plan.declare_hidden(x);
    const Weights::Scope layer = weights.layer(l);
    Attention op = attention_shape(settings, shape, weights, l, windows[l]);
    for (float& frequency : op.rope.frequencies) frequency /= op.window == 0 ? stretch : 1;
    const std::vector<Slice> heads = plan.project(x, layer.norm("attn_norm", d, offset),
                                                  {{layer.matrix("attn_q", op.heads * op.head_size, d)},
                                                   {layer.matrix("attn_k", op.kv_heads * op.head_size, d)},
                                                   {layer.matrix("attn_v", op.kv_heads * op.head_size, d)}});
    op.sees_whole_images = true;
    op.query = heads[0];
    op.key = heads[1];
    op.value = heads[2];
    op.query_norm = times(std::sqrt(op.head_size / score_divisor(settings, shape, op.head_size)),
                          layer.norm("attn_q_norm", op.head_size, offset));
    op.key_norm = layer.norm("attn_k_norm", op.head_size, offset);
    add_normed_branch(plan, x, layer, "attn_output", plan.attend(op), layer.norm("post_attention_norm", d, offset));

    const uint32_t hidden = feed_forward_width(layer);
    const Slice gated = plan.gate(x, layer.norm("ffn_norm", d, offset), layer.matrix("ffn_gate", hidden, d),
                                  layer.matrix("ffn_up", hidden, d), Epilogue::GeluGated);
    add_normed_branch(plan, x, layer, "ffn_down", gated, layer.norm("post_ffw_norm", d, offset));
  }
  const Norm output_norm = weights.global().norm("output_norm", d, offset);
  return finish_capped(std::move(plan), x, output_norm, weights.output(), logit_cap(settings));
}

}  // namespace ridge
