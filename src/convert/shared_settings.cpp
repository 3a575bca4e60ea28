#include "convert/shared_settings.h"

#include <array>
#include <cmath>
#include <string>

#include "base/error.h"
#include "convert/conventions.h"
#include "model/rope_settings.h"
#include "model/shape.h"

namespace ridge {
namespace {

constexpr std::array<Names, 13> kCounts{{
    {"context_length", "max_position_embeddings"},
    {"embedding_length", "hidden_size"},
    {"feed_forward_length", "intermediate_size"},
    {"attention.head_count", "num_attention_heads"},
    {"expert_count", "num_experts"},
    {"expert_count", "num_local_experts"},
    {"expert_used_count", "num_experts_per_tok"},
    {"expert_feed_forward_length", "moe_intermediate_size"},
    {"expert_shared_feed_forward_length", "shared_expert_intermediate_size"},
    {"ssm.conv_kernel", "linear_conv_kernel_dim"},
    {"ssm.state_size", "linear_key_head_dim"},
    {"ssm.group_count", "linear_num_key_heads"},
    {"ssm.time_step_rank", "linear_num_value_heads"},
}};

constexpr Names kBase{"rope.freq_base", "rope_theta"};
constexpr std::array<Names, 2> kYarnReals{{
    {"rope.scaling.yarn_beta_fast", "beta_fast"},
    {"rope.scaling.yarn_beta_slow", "beta_slow"},
}};
constexpr Names kYarnMagnitude{"rope.scaling.yarn_attn_factor", "attention_factor"};
constexpr Names kYarnLowerRate{"rope.scaling.yarn_log_multiplier", "mscale_all_dim"};
constexpr Names kQueryGrowth{"attention.temperature_scale", "llama_4_scaling_beta"};

void read_scaling(const Settings& settings, RopeSettings& keys, SharedSettings& shared) {
  constexpr Names kMagnitude{"rope.scaling.attn_factor", ""};
  if (settings.positive(kMagnitude, 1) != 1) settings.refuse(kMagnitude, "only a GGUF can state that");
  const std::string_view kind = keys.kind();
  const bool scaled = kind == "yarn" || (kind == "linear" && keys.factor() != 1);
  shared.rope_kind = scaled ? kind : "default";
  if (scaled) shared.rope_reals.emplace_back(Names{"rope.scaling.factor", "factor"}, keys.factor());
  if (kind != "yarn") return;
  if (const Names key = keys.truncation_key(); settings.flag(key) == false)
    settings.refuse(key, "other readers would pass over that");
  shared.original_context = keys.original_context();
  for (const Names& names : kYarnReals) {
    const Names key = keys(names.gguf, names.hugging_face);
    if (settings.contains(key)) shared.rope_reals.emplace_back(names, settings.positive(key));
  }
  if (settings.contains(keys(kYarnMagnitude.gguf, kYarnMagnitude.hugging_face))) {
    shared.rope_reals.emplace_back(kYarnMagnitude, keys.yarn_magnitude());
  }
}

// llama.cpp reads these only for mistral3, and takes the upper rate for 1.
void read_mistral3_scaling(const Settings& settings, const Model& model, RopeSettings& keys, SharedSettings& shared) {
  if (shared.rope_kind == "yarn" && keys.has_yarn_rates()) {
    if (!is_mistral3(model)) settings.refuse(keys.lower_rate_key(), "other readers would pass over that");
    if (settings.positive(keys.upper_rate_key(), 1) != 1)
      settings.refuse(keys.upper_rate_key(), "other readers would pass over that");
    shared.rope_reals.emplace_back(kYarnLowerRate, settings.positive(keys.lower_rate_key()));
  }
  const auto* attention = find_op<Attention>(model);
  if (attention == nullptr || attention->growth.rate == 0) return;
  shared.rope_reals.emplace_back(kQueryGrowth, attention->growth.rate);
  shared.original_context = attention->growth.period;
}

void read_rope_settings(const Settings& settings, const Model& model, SharedSettings& shared) {
  RopeSettings keys(settings);
  shared.rope_reals.emplace_back(kBase, keys.base());
  const auto* attention = find_op<Attention>(model);
  shared.turned_values = attention != nullptr ? 2 * attention->rope.frequencies.size() : shared.head_size;
  read_scaling(settings, keys, shared);
  read_mistral3_scaling(settings, model, keys, shared);
  if (!is_qwen35(model)) return;
  shared.rope_sections = settings.metadata().integers(settings.key(keys("rope.dimension_sections", "mrope_section")));
  if (shared.rope_sections.empty()) shared.rope_sections = {11, 11, 10};
}

std::vector<std::pair<Names, double>> sampling_settings(const SamplingDefaults& sampling) {
  std::vector<std::pair<Names, double>> values;
  const auto add = [&](Names names, std::optional<double> value) {
    if (value) values.emplace_back(names, *value);
  };
  add({"temp", "temperature"}, sampling.temperature);
  add({"top_p", "top_p"}, sampling.top_p);
  add({"min_p", "min_p"}, sampling.min_p);
  add({"penalty_repeat", "repetition_penalty"}, sampling.repeat_penalty);
  add({"penalty_present", "presence_penalty"}, sampling.presence_penalty);
  add({"penalty_freq", "frequency_penalty"}, sampling.frequency_penalty);
  return values;
}

}  // namespace

SharedSettings read_shared_settings(const Checkpoint& checkpoint, const Model& model,
                                    std::span<const SourceTensor> tensors) {
  const Settings settings(checkpoint, model.architecture);
  const Shape shape = read_shape(settings, model.architecture.ends_with("moe"));
  SharedSettings shared{.head_size = shape.head_size, .epsilon = shape.epsilon};
  for (const Names& names : kCounts) {
    if (settings.integer(names) > 0) shared.counts.emplace_back(names, settings.count(names, UINT32_MAX));
  }
  shared.counts.emplace_back(Names{"attention.head_count_kv", "num_key_value_heads"}, shape.kv_heads);
  shared.counts.emplace_back(Names{"attention.key_length", "head_dim"}, shape.head_size);
  for (const SourceTensor& tensor : tensors) {
    if (!tensor.layer) continue;
    shared.recurrent.resize(std::max<size_t>(shared.recurrent.size(), *tensor.layer + 1));
    if (tensor.role == "ssm_a") shared.recurrent[*tensor.layer] = true;
  }
  shared.draft_layers = shared.recurrent.size() - model.layers;
  if (const auto* mixture = find_op<Mixture>(model); mixture != nullptr && !mixture->renormalised) {
    // llama.cpp would renormalise anyway, and give wrong results.
    throw InputError(
        "the model does not renormalise its experts' weights, which other readers assume; run it as it is");
  }
  if (const auto* attention = find_op<Attention>(model); attention != nullptr && attention->window > 0) {
    throw InputError("the model attends within a window, which a {} GGUF cannot state; run it as it is{}",
                     model.architecture, is_mistral3(model) ? "" : ", or write MQ4");
  }
  read_rope_settings(settings, model, shared);
  shared.sampling = sampling_settings(model.sampling);
  return shared;
}

std::vector<float> rope_divisors(const Checkpoint& checkpoint, const Model& model) {
  const Settings settings(checkpoint, model.architecture);
  RopeSettings keys(settings);
  const auto* attention = find_op<Attention>(model);
  if (keys.kind() != "llama3" || attention == nullptr) return {};
  std::vector<float> divisors = attention->rope.frequencies;
  for (size_t m = 0; m < divisors.size(); ++m) {
    divisors[m] = std::pow(keys.base(), -static_cast<double>(m) / divisors.size()) / divisors[m];
  }
  return divisors;
}

}  // namespace ridge
