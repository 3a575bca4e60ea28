// Llama and its kin, such as SmolLM2: attention and a gated feed-forward block in every layer.

#include "model/architectures.h"
#include "model/decoder.h"
#include "model/rope.h"

namespace ridge {

Plan plan_llama(const Settings& settings, const Shape& shape, Weights& weights) {
  // Conversion to GGUF interleaves the two halves of every query and key head.
  const RopePairing pairing = settings.from_gguf() ? RopePairing::Adjacent : RopePairing::Halves;
  const Rope rope = read_rope(settings, shape, weights, pairing);
  Decoder decoder(shape, weights);
  for (uint32_t l = 0; l < shape.layers; ++l) {
    const Weights::Scope layer = decoder.begin_layer(l);
    decoder.add_attention(layer, layer.norm("attn_norm", shape.width), {.rope = rope});
    decoder.add_feed_forward(layer, layer.norm("ffn_norm", shape.width));
  }
  return decoder.finish(weights.global().norm("output_norm", shape.width));
}

}  // namespace ridge
