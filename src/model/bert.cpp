// BERT: a table of positions, biases everywhere, and GELU.

#include <array>

#include "model/architectures.h"
#include "model/encoder.h"

namespace ridge {
namespace {

constexpr uint32_t kMostPositions = 1 << 15;

constexpr auto kNames = std::to_array<Names>({
    {"token_embd", "embeddings.word_embeddings"},
    {"token_types", "embeddings.token_type_embeddings"},
    {"position_embd", "embeddings.position_embeddings"},
    {"position_ids", "embeddings.position_ids"},
    {"token_embd_norm", "embeddings.LayerNorm"},
    {"attn_q", "attention.self.query"},
    {"attn_k", "attention.self.key"},
    {"attn_v", "attention.self.value"},
    {"attn_output", "attention.output.dense"},
    {"attn_output_norm", "attention.output.LayerNorm"},
    {"ffn_up", "intermediate.dense"},
    {"ffn_down", "output.dense"},
    {"layer_output_norm", "output.LayerNorm"},
    {"cls.predictions", "cls.predictions"},
    {"cls.seq_relationship", "cls.seq_relationship"},
    {"cls.output", "classifier"},
    {"cls", "pooler.dense"},
});

Activation read_activation(const Settings& settings) {
  constexpr Names kKey{"hidden_activation", "hidden_act"};
  const std::string_view name = settings.text(kKey).value_or("gelu");
  if (name == "gelu") return Activation::Gelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Activation::TanhGelu;
  settings.refuse(kKey, "Ridge computes only gelu in this architecture");
}

}  // namespace

Shape read_bert_shape(const Settings& settings) {
  constexpr Names kPositions{"", "position_embedding_type"};
  if (settings.text(kPositions).value_or("absolute") != "absolute")
    settings.refuse(kPositions, "Ridge knows this architecture only with a table of positions");
  Shape shape = read_encoder_shape(settings, {});
  shape.context = settings.count({"context_length", "max_position_embeddings"}, kMostPositions);
  return shape;
}

Plan plan_bert(const Settings& settings, const Shape& shape, Weights& weights, const VectorHead& head) {
  const bool is_wrapped = settings.checkpoint().find("bert.embeddings.word_embeddings.weight") != nullptr;
  weights.set_layout(is_wrapped ? "bert." : "", "encoder.layer");
  weights.add_names(kNames);
  weights.global().ignore_all("position_ids");
  const Activation function = read_activation(settings);
  const uint32_t d = shape.width;
  EncoderBuilder encoder(shape, weights, weights.global().floats("position_embd.weight", {shape.context, d}), head);
  for (uint32_t l = 0; l < shape.layers; ++l) {
    const Weights::Scope layer = encoder.begin_layer(l);
    encoder.add_attention(layer, {layer.part("attn_q", d, d), layer.part("attn_k", d, d), layer.part("attn_v", d, d)},
                          {});
    encoder.add_feed_forward(layer, function);
  }
  return encoder.finish();
}

}  // namespace ridge
