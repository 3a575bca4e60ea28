// nomic-bert: BERT with RoPE in place of the table of positions, a gated feed-forward block, and no biases.

#include <algorithm>
#include <array>
#include <cmath>

#include "format/matrix_views.h"
#include "model/architectures.h"
#include "model/encoder.h"
#include "model/foreign_settings.h"
#include "model/rope_settings.h"

namespace ridge {
namespace {

// Longer inputs would need a RoPE that changes with their length.
constexpr uint32_t kTrainedContext = 2048;

constexpr auto kNames = std::to_array<Names>({
    {"token_embd", "embeddings.word_embeddings"},
    {"token_types", "embeddings.token_type_embeddings"},
    {"token_embd_norm", "emb_ln"},
    {"attn_qkv", "attn.Wqkv"},
    {"attn_output", "attn.out_proj"},
    {"attn_output_norm", "norm1"},
    {"ffn_up", "mlp.fc11"},
    {"ffn_gate", "mlp.fc12"},
    {"ffn_down", "mlp.fc2"},
    {"layer_output_norm", "norm2"},
});

// The publisher's config.json has GPT-2's names, and one that transformers saved has BERT's.
constexpr EncoderKeys kPublishersKeys{
    {"", "n_layer"}, {"", "n_embd"}, {"", "n_inner"}, {"", "n_head"}, {"", "layer_norm_epsilon"}};

Rope read_plain_rope(const Settings& settings, uint32_t head_size) {
  RopeSettings keys(settings);
  const std::string_view kind = keys.kind();
  if (kind != "default" && kind != "none" && kind != "dynamic" && (kind != "linear" || keys.factor() != 1))
    settings.refuse(keys.kind_key(), "Ridge does not scale RoPE in this architecture");
  constexpr Names kShare{"", "rotary_emb_fraction"};
  if (settings.positive(kShare, 1) != 1) settings.refuse(kShare, "Ridge turns whole heads in this architecture");
  refuse_if_set(settings, {"", "rotary_emb_interleaved"}, "turn adjacent values");
  refuse_if_set(settings, {"", "rotary_emb_scale_base"}, "scale RoPE");

  const double base =
      settings.positive(keys("rope.freq_base", "rope_theta"), settings.positive({"", "rotary_emb_base"}, 1000));
  Rope rope;
  for (uint32_t pair = 0; pair < head_size / 2; ++pair)
    rope.frequencies.push_back(std::pow(base, -2.0 * pair / head_size));
  return rope;
}

// A GGUF's stack has already been cut into its parts.
std::vector<Project::Part> attention_parts(const Weights::Scope& layer, uint32_t d) {
  if (!layer.contains("attn_qkv.weight"))
    return {layer.part("attn_q", d, d), layer.part("attn_k", d, d), layer.part("attn_v", d, d)};
  const Matrix stack = layer.matrix("attn_qkv", 3 * d, d);
  return {{rows_of(stack, 0, d)}, {rows_of(stack, d, d)}, {rows_of(stack, 2 * d, d)}};
}

}  // namespace

Shape read_nomic_bert_shape(const Settings& settings) {
  for (const Names activation : {Names{"", "activation_function"}, Names{"", "hidden_act"}}) {
    const std::string_view name = settings.text(activation).value_or("silu");
    if (name != "silu" && name != "swiglu") settings.refuse(activation, "Ridge computes only silu");
  }
  refuse_if_set(settings, {"", "prenorm"}, "normalise before a block");
  refuse_if_set(settings, {"", "use_rms_norm"}, "leave the mean in a norm");
  refuse_if_set(settings, {"moe_every_n_layers", "moe_every_n_layers"}, "run experts");
  Shape shape =
      read_encoder_shape(settings, settings.contains(kPublishersKeys.width) ? kPublishersKeys : EncoderKeys());
  shape.context = std::min(settings.count({"context_length", "max_position_embeddings"}, kMaxContext, kTrainedContext),
                           settings.count({"", "max_trained_positions"}, kMaxContext, kTrainedContext));
  return shape;
}

Plan plan_nomic_bert(const Settings& settings, const Shape& shape, Weights& weights, const VectorHead& head) {
  weights.set_layout("", "encoder.layers");
  weights.add_names(kNames);
  const Rope rope = read_plain_rope(settings, shape.head_size);
  EncoderBuilder encoder(shape, weights, {}, head);
  for (uint32_t l = 0; l < shape.layers; ++l) {
    const Weights::Scope layer = encoder.begin_layer(l);
    encoder.add_attention(layer, attention_parts(layer, shape.width), rope);
    encoder.add_gated_feed_forward(layer);
  }
  return encoder.finish();
}

}  // namespace ridge
