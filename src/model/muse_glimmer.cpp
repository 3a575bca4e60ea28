// Muse Glimmer. Three layers in four attend within a window, and the fourth sees everything but has no RoPE. A branch
// is normalised again before it is added, with an epsilon of its own:
//
//   x = N(token_embd[token]; 1)
//   each layer:  x += N(attn_output (Attention(n) * sigmoid(attn_gate n)); post_attention_norm),  n = N(x; attn_norm)
//                x += N(ffn_down (silu(ffn_gate n) * ffn_up n); post_ffw_norm),                   n = N(x; ffn_norm)
//   logits = cap tanh(logit_scale output N(x; output_norm) / cap)

#include <algorithm>
#include <array>
#include <vector>

#include "graph/plan.h"
#include "model/architectures.h"
#include "model/gemma.h"
#include "model/rope.h"
#include "model/windows.h"

namespace ridge {
namespace {

constexpr std::array<Names, 1> kNames{{{"attn_gate", "self_attn.gate_proj"}}};
constexpr uint32_t kPeriod = 4;

void refuse_other_computations(const Settings& settings, const std::vector<uint32_t>& windows) {
  constexpr Names kActivation{"", "hidden_activation"};
  if (settings.text(kActivation).value_or("silu") != "silu") settings.refuse(kActivation, "Ridge computes only silu");
  // A folder lists each layer's base for RoPE, with 0 for none.
  constexpr Names kBases{"", "layer_rope_theta"};
  const std::vector<double> bases = settings.metadata().reals(settings.key(kBases));
  for (size_t l = 0; l < std::min(bases.size(), windows.size()); ++l) {
    if ((bases[l] != 0) != (windows[l] != 0)) settings.refuse(kBases, "Ridge needs RoPE in just the windowed layers");
  }
  // transformers counts its default pattern from the last layer.
  if (windows.size() % kPeriod != 0 && !settings.from_gguf()) settings.require({"", "layer_types"});
  constexpr Names kOwnBase{"rope.freq_base_swa", ""};
  if (settings.contains(kOwnBase) && settings.positive(kOwnBase) != settings.positive({"rope.freq_base", ""}))
    settings.refuse(kOwnBase, "Ridge knows this architecture only with one base for RoPE");
}

// Heads are normalised without weights, and queries then scaled. Conversion to GGUF writes that out as weights.
Norm head_norm(const Settings& settings, const Shape& shape, const Weights::Scope& layer, std::string_view stem,
               float scale) {
  if (settings.from_gguf()) return layer.norm(stem, shape.head_size);
  return {std::vector(shape.head_size, scale), shape.epsilon};
}

}  // namespace

Plan plan_muse_glimmer(const Settings& settings, const Shape& shape, Weights& weights) {
  weights.add_names(kNames);
  weights.add_names(kGemmaNames);
  const uint32_t d = shape.width;
  const std::vector<uint32_t> windows = read_windows(settings, shape, kPeriod);
  refuse_other_computations(settings, windows);
  // Conversion to GGUF interleaves the two halves of every query and key head, and adds the 1 to the layers' norms,
  // which multiply by 1 + w.
  const Rope rope =
      read_rope(settings, shape, weights, settings.from_gguf() ? RopePairing::Adjacent : RopePairing::Halves);
  const float offset = settings.from_gguf() ? 0 : 1;
  const float query_scale = settings.positive({"", "qk_scale_factor"}, 3.87);
  const float branch_epsilon = settings.positive({"post_norm_epsilon", "post_norm_eps"}, 1e-8);

  PlanBuilder plan;
  const Slice embedded = plan.embed_prompt(weights.embedding());
  const Slice x = plan.lasting(d, Rows::Tokens);
  plan.append(Spread{.streams = embedded, .count = 1, .norm = Norm{std::vector(d, 1.0F), shape.epsilon}, .output = x});
  for (uint32_t l = 0; l < shape.layers; ++l) {
    plan.begin_layer();
    plan.declare_hidden(x);
    const Weights::Scope layer = weights.layer(l);
    const auto post_norm = [&](std::string_view stem) {
      return Norm{layer.norm(stem, d, offset).weight, branch_epsilon};
    };

    const std::vector<Slice> heads =
        plan.project(x, layer.norm("attn_norm", d, offset),
                     {layer.part("attn_q", shape.query_width(), d), layer.part("attn_k", shape.kv_width(), d),
                      layer.part("attn_v", shape.kv_width(), d), layer.part("attn_gate", shape.query_width(), d)});
    const Slice attended = plan.attend({.query = heads[0],
                                        .key = heads[1],
                                        .value = heads[2],
                                        .heads = shape.heads,
                                        .kv_heads = shape.kv_heads,
                                        .head_size = shape.head_size,
                                        .query_norm = head_norm(settings, shape, layer, "attn_q_norm", query_scale),
                                        .key_norm = head_norm(settings, shape, layer, "attn_k_norm", 1),
                                        .rope = windows[l] > 0 ? rope : Rope(),
                                        .window = windows[l],
                                        .gate = heads[3]});
    add_normed_branch(plan, x, layer, "attn_output", attended, post_norm("post_attention_norm"));

    const Slice gated = plan.gate(x, layer.norm("ffn_norm", d, offset), layer.matrix("ffn_gate", shape.feed_forward, d),
                                  layer.matrix("ffn_up", shape.feed_forward, d));
    add_normed_branch(plan, x, layer, "ffn_down", gated, post_norm("post_ffw_norm"));
  }
  const float logit_scale = settings.positive({"logit_scale", "output_multiplier"}, 0.19611613513818404);
  const Norm output_norm = times(logit_scale, weights.global().norm("output_norm", d));
  const float cap = settings.from_gguf() ? logit_cap(settings) : settings.positive({"", "final_logit_softcapping"}, 20);
  return finish_capped(std::move(plan), x, output_norm, weights.output(), cap);
}

}  // namespace ridge
