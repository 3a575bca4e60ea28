#include "model/foreign_settings.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "base/error.h"
#include "base/printable.h"

namespace ridge {
namespace {

// The values at which a setting changes nothing. Flags count as 0 and 1, and a list must hold only these.
using Neutral = std::array<double, 2>;
constexpr Neutral kZero{0, 0};
constexpr Neutral kOne{1, 1};
constexpr Neutral kZeroOrOne{0, 1};  // a factor or a count that GGUF's writers leave at 0 when there is none

struct Foreign {
  Names names;
  Neutral neutral;
  std::string_view what;
};

// These are the ones that bring no tensor of their own. Any other is refused for a tensor that no op reads.
constexpr auto kForeign = std::to_array<Foreign>({
    {{"embedding_scale", "embedding_multiplier"}, kZeroOrOne, "scale the embedding"},
    {{"", "scale_emb"}, kOne, "scale the embedding"},
    {{"residual_scale", "residual_multiplier"}, kZeroOrOne, "scale what a layer adds"},
    {{"", "scale_depth"}, kZero, "scale what a layer adds"},
    {{"logit_scale", "logit_scale"}, kZeroOrOne, "scale the logits"},
    {{"", "logits_scaling"}, kOne, "scale the logits"},
    {{"final_logit_sigmoid_capping", ""}, kZero, "cap the logits with a sigmoid"},
    {{"classifier_free_guidance", ""}, kZero, "guide the logits"},
    {{"use_parallel_residual", "use_parallel_residual"}, kZero, "run a layer's blocks side by side"},
    {{"swin_norm", "swin_norm"}, kZero, "move a layer's norms"},
    {{"post_norm_epsilon", ""}, kZero, "give some norms an epsilon of their own"},
    {{"ssm.norm_epsilon", ""}, kZero, "give some norms an epsilon of their own"},
    {{"ssm.dt_b_c_rms", ""}, kZero, "normalise a recurrent layer's gates"},
    {{"rescale_every_n_layers", ""}, kZero, "rescale the residual"},
    {{"num_loops", "num_loops"}, kZeroOrOne, "repeat layers"},
    {{"loop.count", ""}, kZeroOrOne, "repeat layers"},
    {{"attention.scale", "attention_multiplier"}, kZero, "change the scale of attention's scores"},
    {{"attention.temperature_scale", ""}, kZero, "scale attention's scores by position"},
    {{"attention.temperature_length", ""}, kZero, "scale attention's scores by position"},
    {{"attention.log_scale_alpha", ""}, kZero, "scale attention's scores by position"},
    {{"", "rope_parameters.llama_4_scaling_beta"}, kZero, "scale attention's scores by position"},
    {{"", "rope_scaling.llama_4_scaling_beta"}, kZero, "scale attention's scores by position"},
    {{"attention.value_scale", ""}, kZeroOrOne, "scale attention's values"},
    {{"attention.output_scale", ""}, kZeroOrOne, "scale attention's output"},
    {{"attention.xsa_epsilon", ""}, kZero, "take a token's own value out of attention"},
    {{"attn_logit_softcapping", "attn_logit_softcapping"}, kZero, "cap attention's scores"},
    {{"attention.clamp_kqv", "clip_qkv"}, kZero, "clamp queries, keys and values"},
    {{"attention.qk_clip", ""}, kZero, "clamp queries and keys"},
    {{"attention.max_alibi_bias", "alibi"}, kZero, "add ALiBi to attention's scores"},
    {{"attention.kv_source_map", ""}, kZero, "take keys and values from listed layers"},
    {{"attention.kv_source_layers", ""}, kZero, "take keys and values from listed layers"},
    {{"attention.rope_pattern", "no_rope_layers"}, kOne, "leave RoPE out of some layers"},
    {{"rope.scaling.alpha", ""}, kZeroOrOne, "stretch RoPE's base"},
    {{"swiglu_clamp", "swiglu_limit"}, kZero, "clamp the feed-forward block"},
    {{"swiglu_clamp_exp", ""}, kZero, "clamp the experts"},
    {{"swiglu_clamp_shexp", ""}, kZero, "clamp the shared expert"},
    {{"activation.situ_beta", ""}, kZero, "compute that activation"},
    {{"activation_sparsity_scale", "activation_sparsity_pattern"}, kZero, "cut off small activations"},
    {{"expert_gating_func", ""}, kZeroOrOne, "weigh experts other than by softmax"},
    {{"expert_weights_scale", "routed_scaling_factor"}, kZeroOrOne, "scale the experts' weights"},
    {{"expert_group_count", "n_group"}, kZeroOrOne, "choose experts by groups"},
    {{"expert_group_scale", ""}, kZeroOrOne, "choose experts by groups"},
    {{"router_logit_softcapping", ""}, kZero, "cap the router's logits"},
    {{"hyper_connection.sinkhorn_iterations", ""}, kZero, "balance the streams"},
    {{"hrm.prefix_lm", ""}, kZero, "let the prompt attend both ways"},
});

bool is_neutral(const Metadata::Value& value, Neutral neutral) {
  const auto passes = [&]<class Item>(const Item& item) {
    if constexpr (std::is_arithmetic_v<Item>) return std::ranges::count(neutral, static_cast<double>(item)) > 0;
    return false;
  };
  return std::visit(
      [&]<class Held>(const Held& held) {
        if constexpr (requires { held.capacity(); }) return std::ranges::all_of(held, passes);
        return passes(held);
      },
      value);
}

bool is_neutral(const Settings& settings, Names names, Neutral neutral) {
  const auto entry = settings.metadata().entries().find(settings.key(names));
  return entry == settings.metadata().entries().end() || is_neutral(entry->second, neutral);
}

// Such weights have the usual names and shapes, but want their inputs rotated.
void refuse_folded_weights(const Checkpoint& checkpoint) {
  const auto refuse = [&](std::string_view sign) {
    throw InputError(
        "{} has weights folded with a Hadamard matrix ({}), which Ridge does not undo; use a plain "
        "quantisation of the model",
        printable_path(checkpoint.path()), printable(sign));
  };
  constexpr std::string_view kVersion = "prism.hadamard.version";
  if (checkpoint.metadata().contains(kVersion)) refuse(kVersion);
  for (const auto& [key, value] : checkpoint.metadata().entries()) {
    if (key.find("hadamard") != std::string::npos && !is_neutral(value, kZero)) refuse(key);
  }
  constexpr std::string_view kManifest = "hadamard_packing.json";
  if (checkpoint.sidecar(kManifest)) refuse(kManifest);
}

}  // namespace

void refuse_foreign_settings(const Settings& settings) {
  refuse_folded_weights(settings.checkpoint());
  for (const auto& [names, neutral, what] : kForeign) {
    if (!is_neutral(settings, names, neutral)) settings.refuse(names, format_text("Ridge does not {}", what));
  }
  for (const std::string_view key : {"scoring_func", "score_function"}) {
    if (settings.text({"", key}).value_or("softmax") == "softmax") continue;
    settings.refuse({"", key}, "Ridge does not weigh experts other than by softmax");
  }
}

void refuse_attention_both_ways(const Settings& settings) {
  constexpr std::string_view kObjection = "Ridge knows this architecture only with causal attention";
  constexpr Names kCausal{"attention.causal", "is_causal"};
  constexpr Names kBothWays{"", "use_bidirectional_attention"};
  if (!is_neutral(settings, kCausal, kOne)) settings.refuse(kCausal, kObjection);
  if (is_neutral(settings, kBothWays, kZero)) return;
  if (settings.metadata().entries().at(settings.key(kBothWays)) != Metadata::Value(std::string_view("vision"))) {
    settings.refuse(kBothWays, kObjection);
  }
}

void refuse_if_set(const Settings& settings, Names names, std::string_view what) {
  if (is_neutral(settings, names, kZero)) return;
  settings.refuse(names, format_text("Ridge does not {} in this architecture", what));
}

}  // namespace ridge
