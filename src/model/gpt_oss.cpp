// gpt-oss. Every second layer attends within a window, and every matrix of a layer has a bias:
//
//   x = token_embd[token]
//   each layer:  x += attn_output Attention(attn_q n, attn_k n, attn_v n),  n = N(x; attn_norm)
//                x += the sum over the best experts of softmax(their logits) * ffn_down (a sigmoid(1.702 a) * (b + 1)),
//                     a = min(ffn_gate n, 7),  b = clamp(ffn_up n, -7, 7),  n = N(x; post_attention_norm)
//   logits = output N(x; output_norm)
//
// Head i's softmax has one more score, attn_sinks[i], which has no value.

#include <array>
#include <utility>
#include <vector>

#include "graph/plan.h"
#include "model/architectures.h"
#include "model/biased_mixture.h"
#include "model/rope.h"
#include "model/windows.h"

namespace ridge {
namespace {

constexpr std::array<Names, 2> kNames{{
    {"attn_sinks.weight", "self_attn.sinks"},
    {"ffn_gate_inp", "mlp.router"},
}};

}  // namespace

Plan plan_gpt_oss(const Settings& settings, const Shape& shape, Weights& weights) {
  constexpr Names kLimit{"swiglu_clamp", "swiglu_limit"};
  if (settings.positive(kLimit, kGateLimit) != kGateLimit) settings.refuse(kLimit, "Ridge clamps only at 7");
  weights.add_names(kNames);
  const uint32_t d = shape.width;
  const std::vector<uint32_t> windows = read_windows(settings, shape, 2);
  const Rope rope = read_unrounded_yarn(settings, shape, weights);

  PlanBuilder plan;
  const Slice x = plan.embed_prompt(weights.embedding());
  for (uint32_t l = 0; l < shape.layers; ++l) {
    plan.begin_layer();
    plan.declare_hidden(x);
    const Weights::Scope layer = weights.layer(l);

    const std::vector<Slice> heads =
        plan.project(x, layer.norm("attn_norm", d),
                     {layer.part("attn_q", shape.query_width(), d), layer.part("attn_k", shape.kv_width(), d),
                      layer.part("attn_v", shape.kv_width(), d)});
    const Slice mixed = plan.attend({.query = heads[0],
                                     .key = heads[1],
                                     .value = heads[2],
                                     .heads = shape.heads,
                                     .kv_heads = shape.kv_heads,
                                     .head_size = shape.head_size,
                                     .rope = rope,
                                     .window = windows[l],
                                     .sinks = layer.floats("attn_sinks.weight", {shape.heads})});
    auto [weight, bias] = layer.part("attn_output", d, mixed.width);
    plan.add_projection(x, mixed, std::move(weight), std::move(bias));

    Mixture experts = read_biased_mixture(shape, layer);
    experts.input = experts.output = x;
    const bool by_ollama = layer.contains("ffn_norm.weight");
    experts.norm = layer.norm(by_ollama ? "ffn_norm" : "post_attention_norm", d);
    experts.gating = Epilogue::ClampGated;
    plan.add_mixture(std::move(experts));
  }
  plan.declare_hidden(x);
  plan.pick(plan.project(plan.gather(x), weights.global().norm("output_norm", d), {{weights.output()}})[0]);
  return std::move(plan).finish();
}

}  // namespace ridge
