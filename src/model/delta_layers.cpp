#include "model/delta_layers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace ridge {
namespace {

// Versions of transformers differ in what they call Flash-Next's layers.
constexpr std::array<std::string_view, 3> kAttending{"full_attention", "qwen_sparse_attention", "indexed_attention"};

// The op without its weights. GGUF borrows Mamba's names for these settings.
DeltaNet delta_net_shape(const Settings& settings) {
  constexpr Names kValueHeads{"ssm.time_step_rank", "linear_num_value_heads"};
  constexpr Names kKeySize{"ssm.state_size", "linear_key_head_dim"};
  constexpr Names kValues{"ssm.inner_size", "linear_value_head_dim"};  // of all heads, and of one
  constexpr Names kTaps{"ssm.conv_kernel", "linear_conv_kernel_dim"};
  constexpr Names kGate{"", "output_gate_type"};
  // llama.cpp's converter always reorders the value heads, and Ollama's says whether it has.
  const bool tiled = settings.flag({"ssm.v_head_reordered", ""}).value_or(settings.from_gguf());
  DeltaNet op{
      .key_heads = settings.count({"ssm.group_count", "linear_num_key_heads"}, kMaxHeads),
      .value_heads = settings.count(kValueHeads, kMaxHeads),
      .key_size = settings.count(kKeySize, 128),
      .order = tiled ? HeadOrder::Tiled : HeadOrder::Grouped,
      .taps = settings.count(kTaps, 8),
  };
  const uint32_t heads_counted = settings.from_gguf() ? op.value_heads : 1;
  const uint32_t values = settings.count(kValues, 128 * heads_counted);
  op.value_size = values / heads_counted;

  if (op.value_heads % op.key_heads != 0) settings.refuse(kValueHeads, "that is no multiple of the key heads");
  if (op.key_size % 8 != 0) settings.refuse(kKeySize, "Ridge needs a multiple of 8");
  if (values % (8 * heads_counted) != 0) settings.refuse(kValues, "Ridge needs a multiple of 8 values a head");
  if (op.taps < 2) settings.refuse(kTaps, "Ridge needs 2 to 8");
  const std::string_view gate = settings.text(kGate).value_or("silu");
  op.sigmoid_gate = gate == "sigmoid";
  if (!op.sigmoid_gate && gate != "silu" && gate != "swish") settings.refuse(kGate, "Ridge computes silu or sigmoid");
  return op;
}

DeltaNet with_weights(DeltaNet op, const Weights::Scope& layer, bool from_gguf) {
  const uint32_t channels = 2 * op.key_heads * op.key_size + op.value_heads * op.value_size;
  op.convolution = layer.floats("ssm_conv1d.weight", {channels, op.taps});
  op.decay_bias = layer.floats("ssm_dt.bias", {op.value_heads});
  op.norm = layer.norm("ssm_norm", op.value_size);
  op.decay_rate = layer.floats("ssm_a", {op.value_heads});
  for (float& rate : op.decay_rate) {
    if (!from_gguf) rate = -std::exp(rate);  // stored as A_log
    if (!layer.is_blank("ssm_a") && (rate > 0 || std::isinf(rate))) {
      throw InputError("the model has a decay rate of {}, which cannot be right; download or convert it again", rate);
    }
  }
  return op;
}

}  // namespace

std::vector<bool> recurrent_layers(const Settings& settings, const Shape& shape) {
  constexpr Names kKinds{"attention.recurrent_layers", "layer_types"};
  std::vector<bool> recurrent;
  const std::vector<int64_t> kv_heads = settings.metadata().integers(settings.key({"attention.head_count_kv", ""}));
  if (!settings.contains(kKinds) && kv_heads.size() >= shape.layers && std::ranges::count(kv_heads, 0) > 0) {
    for (const int64_t heads : kv_heads) recurrent.push_back(heads == 0);  // as Ollama states it
  } else if (!settings.contains(kKinds)) {
    const uint32_t interval = settings.count({"full_attention_interval", "full_attention_interval"}, kMaxLayers, 4);
    for (uint32_t l = 0; l < shape.layers; ++l) recurrent.push_back((l + 1) % interval != 0);
  } else if (settings.from_gguf()) {
    for (const int64_t flag : settings.metadata().integers(settings.key(kKinds))) recurrent.push_back(flag != 0);
  } else {
    for (const std::string_view kind : settings.metadata().texts(settings.key(kKinds))) {
      if (kind != "linear_attention" && std::ranges::count(kAttending, kind) == 0)
        settings.refuse(kKinds, "one kind is unknown");
      recurrent.push_back(kind == "linear_attention");
    }
  }
  if (recurrent.size() < shape.layers) settings.refuse(kKinds, "it has more layers than that");
  return recurrent;
}

DeltaNet read_delta_net(const Settings& settings, const Weights::Scope& layer) {
  return with_weights(delta_net_shape(settings), layer, settings.from_gguf());
}

DeltaInputs read_delta_inputs(const Weights::Scope& layer, const DeltaNet& op, uint32_t width) {
  const uint32_t values = op.value_heads * op.value_size;
  return {layer.part("attn_qkv", 2 * op.key_heads * op.key_size + values, width),
          layer.part("attn_gate", values, width), layer.part("ssm_alpha", op.value_heads, width),
          layer.part("ssm_beta", op.value_heads, width)};
}

Slice add_delta_net(PlanBuilder& plan, Slice x, std::optional<Norm> norm, DeltaInputs inputs, DeltaNet op) {
  const std::vector<Slice> slices =
      plan.project(x, std::move(norm),
                   {std::move(inputs.mixed), std::move(inputs.gate), std::move(inputs.alpha), std::move(inputs.beta)});
  op.mixed = slices[0];
  op.gate = slices[1];
  op.alpha = slices[2];
  op.beta = slices[3];
  return plan.delta_net(std::move(op));
}

}  // namespace ridge
