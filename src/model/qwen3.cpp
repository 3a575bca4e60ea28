// Qwen3, dense or with experts: every query and key head is normalised before RoPE.

#include "model/architectures.h"
#include "model/decoder.h"
#include "model/rope.h"

namespace ridge {

Plan plan_qwen3(const Settings& settings, const Shape& shape, Weights& weights) {
  const Rope rope = read_rope(settings, shape, weights, RopePairing::Halves);
  const bool renormalised = settings.flag({"expert_weights_norm", "norm_topk_prob"}).value_or(settings.from_gguf());
  Decoder decoder(shape, weights);
  for (uint32_t l = 0; l < shape.layers; ++l) {
    const Weights::Scope layer = decoder.begin_layer(l);
    decoder.add_attention(layer, layer.norm("attn_norm", shape.width),
                          {
                              .rope = rope,
                              .query_norm = layer.norm("attn_q_norm", shape.head_size),
                              .key_norm = layer.norm("attn_k_norm", shape.head_size),
                          });
    decoder.add_feed_forward(layer, layer.norm("ffn_norm", shape.width), renormalised);
  }
  return decoder.finish(weights.global().norm("output_norm", shape.width));
}

}  // namespace ridge
