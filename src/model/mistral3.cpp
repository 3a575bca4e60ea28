// Mistral Small 3.1 and later, Ministral 3 and Devstral 2: Llama's layers. The newer ones stretch RoPE with YaRN from
// an original context c, and sharpen attention beyond it:
//
//   each layer:  x += attn_output Attention(s attn_q n, attn_k n, attn_v n),  n = N(x; attn_norm)
//                x += ffn_down (silu(ffn_gate n) * ffn_up n),                 n = N(x; ffn_norm)
//   s = 1 + beta ln(1 + floor(position / c))

#include "model/architectures.h"
#include "model/decoder.h"
#include "model/rope.h"
#include "model/rope_settings.h"

namespace ridge {
namespace {

QueryGrowth read_growth(const Settings& settings) {
  RopeSettings keys(settings);
  const Names beta = keys.query_growth_key();
  if (settings.metadata().real(settings.key(beta)).value_or(0) == 0) return {};
  return {static_cast<float>(settings.positive(beta)), keys.original_context()};
}

}  // namespace

// A multimodal folder names its language model apart.
Shape read_mistral3_shape(const Settings& settings) {
  constexpr Names kType{"", "model_type"};
  const std::string_view type = settings.text(kType).value_or("mistral");
  if (type != "mistral" && type != "ministral3")
    settings.refuse(kType, "Ridge knows this architecture only with a mistral or ministral3 model");
  return read_mistral_shape(settings);
}

Plan plan_mistral3(const Settings& settings, const Shape& shape, Weights& weights) {
  // Conversion to GGUF interleaves the two halves of every query and key head.
  const RopePairing pairing = settings.from_gguf() ? RopePairing::Adjacent : RopePairing::Halves;
  const AttentionStyle style{.rope = read_rope(settings, shape, weights, pairing), .growth = read_growth(settings)};
  Decoder decoder(shape, weights);
  for (uint32_t l = 0; l < shape.layers; ++l) {
    const Weights::Scope layer = decoder.begin_layer(l);
    decoder.add_attention(layer, layer.norm("attn_norm", shape.width), style);
    decoder.add_feed_forward(layer, layer.norm("ffn_norm", shape.width));
  }
  return decoder.finish(weights.global().norm("output_norm", shape.width));
}

}  // namespace ridge
