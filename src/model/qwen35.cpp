// Qwen3.5, 3.6 and 3.8, dense or with experts: most layers mix tokens by the gated delta rule, the rest by gated
// attention:
//
//   each layer:  x += ssm_out DeltaNet(q, k, v, z, alpha, beta),  or  x += attn_output Attention(...),
//                     all projected from N(x; attn_norm)
//                x += FeedForward(N(x; post_attention_norm))

#include "model/qwen35.h"

#include <vector>

#include "model/architectures.h"
#include "model/decoder.h"
#include "model/rope.h"

namespace ridge {

Plan plan_hybrid(const Settings& settings, const Shape& shape, Weights& weights, const DraftHead* head,
                 const HybridStyle& style) {
  const std::vector<bool> recurrent = recurrent_layers(settings, shape);
  Decoder decoder(shape, weights);
  const auto add_layer = [&](const Weights::Scope& layer, float offset, bool is_recurrent) {
    const Norm norm = layer.norm("attn_norm", shape.width, offset);
    if (is_recurrent) {
      DeltaNet op = read_delta_net(settings, layer);
      op.order = style.order.value_or(op.order);
      decoder.add_delta_net(layer, norm, style.read_inputs(layer, op, shape.width), op);
    } else {
      decoder.add_attention(layer, norm,
                            {
                                .rope = style.rope,
                                .query_norm = layer.norm("attn_q_norm", shape.head_size, offset),
                                .key_norm = layer.norm("attn_k_norm", shape.head_size, offset),
                            });
    }
    decoder.add_feed_forward(layer, layer.norm("post_attention_norm", shape.width, offset), style.renormalised);
  };
  // Every norm but ssm_norm multiplies by 1 + w. Conversion to GGUF has added the 1.
  const float offset = settings.from_gguf() ? 0 : 1;
  for (uint32_t l = 0; l < shape.layers; ++l) add_layer(decoder.begin_layer(l), offset, recurrent[l]);
  const Norm output_norm = weights.global().norm("output_norm", shape.width, offset);
  if (head != nullptr) {
    decoder.add_draft_head(*head, output_norm,
                           [&](const Weights::Scope& layer, float own) { add_layer(layer, own, false); });
  }
  return decoder.finish(output_norm);
}

Plan plan_qwen35_with_head(const Settings& settings, const Shape& shape, Weights& weights, const DraftHead* head) {
  constexpr Names kGate{"", "output_gate_type"};
  if (settings.text(kGate) == "sigmoid") settings.refuse(kGate, "Ridge knows this architecture only with silu");
  return plan_hybrid(settings, shape, weights, head,
                     {.rope = read_multimodal_rope(settings, shape, weights, 0.25),
                      .renormalised = settings.flag({"expert_weights_norm", ""}).value_or(true)});
}

Plan plan_qwen35(const Settings& settings, const Shape& shape, Weights& weights) {
  return plan_qwen35_with_head(settings, shape, weights, nullptr);
}

}  // namespace ridge
