// Qwen2 and Qwen2.5: Llama with biases on queries, keys and values, and with the same row order in both containers.

#include "model/architectures.h"
#include "model/decoder.h"
#include "model/rope.h"

namespace ridge {

Plan plan_qwen2(const Settings& settings, const Shape& shape, Weights& weights) {
  const Rope rope = read_rope(settings, shape, weights, RopePairing::Halves);
  Decoder decoder(shape, weights);
  for (uint32_t l = 0; l < shape.layers; ++l) {
    const Weights::Scope layer = decoder.begin_layer(l);
    decoder.add_attention(layer, layer.norm("attn_norm", shape.width), {.rope = rope});
    decoder.add_feed_forward(layer, layer.norm("ffn_norm", shape.width));
  }
  return decoder.finish(weights.global().norm("output_norm", shape.width));
}

}  // namespace ridge
