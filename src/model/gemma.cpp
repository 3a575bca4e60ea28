#include "model/gemma.h"

#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "model/rope.h"

namespace ridge {
namespace {

constexpr uint32_t kLargeHead = 512;

void refuse_other_computations(const Settings& settings) {
  constexpr Names kActivation{"hidden_activation", "hidden_activation"};
  if (settings.text(kActivation).value_or("gelu_pytorch_tanh") != "gelu_pytorch_tanh") {
    settings.refuse(kActivation, "Ridge computes only gelu_pytorch_tanh in this architecture");
  }
  if (settings.from_gguf()) return;
  // A layer's own sizes are read from its tensors, but nothing else would be.
  const std::string overrides = settings.key({"", "per_layer_config."});
  for (const auto& [key, value] : settings.metadata().entries()) {
    if (!key.starts_with(overrides) || key.ends_with(".head_dim") || key.ends_with(".num_key_value_heads") ||
        key.ends_with(".intermediate_size")) {
      continue;
    }
    throw InputError("the model has {} = {}, but Ridge lets only a layer's sizes differ; use another model",
                     printable(key), describe(value));
  }
}

// Heads of another size than the settings give this kind of layer show that the layers' kinds are misstated.
void check_head_size(const Settings& settings, const Attention& op, uint32_t layer) {
  constexpr Names kWindowed{"attention.key_length_swa", "head_dim"};
  const Names key = op.window > 0 && settings.contains(kWindowed) ? kWindowed : Names{"attention.key_length", ""};
  if (settings.integer(key).value_or(op.head_size) == op.head_size) return;
  settings.refuse(key, format_text("layer {} has heads of {}", layer, op.head_size));
}

}  // namespace

// Published folders leave out the settings that equal transformers' defaults.
Shape read_gemma_shape(const Settings& settings) {
  constexpr Names kWidth{"embedding_length", "hidden_size"};
  refuse_other_computations(settings);
  Shape shape{
      .layers = settings.count({"block_count", "num_hidden_layers"}, kMaxLayers),
      .width = settings.count(kWidth, kMaxWidth),
      .heads = settings.count({"attention.head_count", "num_attention_heads"}, kMaxHeads, 8),
      .context = settings.count({"context_length", "max_position_embeddings"}, kMaxContext, 131072),
      .epsilon = static_cast<float>(settings.positive({"attention.layer_norm_rms_epsilon", "rms_norm_eps"}, 1e-6)),
  };
  if (shape.width % 4 != 0) settings.refuse(kWidth, "Ridge needs a multiple of 4");
  if (settings.integer({"expert_count", ""}) > 0 || settings.flag({"", "enable_moe_block"}) == true) {
    read_experts(settings, shape);
  }
  return shape;
}

Attention attention_shape(const Settings& settings, const Shape& shape, Weights& weights, uint32_t layer,
                          uint32_t window, const Lender* lender) {
  const Weights::Scope tensors = weights.layer(layer);
  Attention op{.heads = shape.heads, .window = window};
  if (lender != nullptr) op.lender = lender->op;
  op.head_size = lender != nullptr ? lender->head_size : tensors.rows("attn_q_norm", kLargeHead);
  op.kv_heads = lender != nullptr ? lender->kv_heads : tensors.rows("attn_k", kMaxWidth) / op.head_size;
  if (op.head_size % 8 != 0 || (op.head_size > 256 && op.head_size != kLargeHead)) {
    throw InputError("layer {} has heads of {}, but Ridge needs a multiple of 8 up to 256, or 512; use another model",
                     layer, op.head_size);
  }
  if (op.kv_heads == 0 || op.heads % op.kv_heads != 0) {
    throw InputError("layer {} has {} heads of keys for {} of queries; download or convert the model again", layer,
                     op.kv_heads, op.heads);
  }
  check_head_size(settings, op, layer);
  op.rope = read_layer_rope(settings, op, weights);
  return op;
}

uint32_t feed_forward_width(const Weights::Scope& layer) {
  const uint32_t width = layer.rows("ffn_gate", kMaxWidth);
  if (width % 4 == 0) return width;
  throw InputError("a feed-forward block is {} wide, but Ridge needs a multiple of 4; use another model", width);
}

float logit_cap(const Settings& settings) {
  constexpr Names kCap{"final_logit_softcapping", "final_logit_softcapping"};
  return settings.metadata().real(settings.key(kCap)).value_or(0) == 0 ? 0 : settings.positive(kCap);
}

void add_normed_branch(PlanBuilder& plan, Slice x, const Weights::Scope& layer, std::string_view matrix, Slice input,
                       Norm norm) {
  const Slice branch = plan.project(input, std::nullopt, {{layer.matrix(matrix, x.width, input.width)}})[0];
  plan.add_normed({.input = branch, .norm = std::move(norm), .base = x, .output = x});
}

Plan finish_capped(PlanBuilder plan, Slice x, Norm norm, Matrix output, float cap) {
  plan.declare_hidden(x);
  plan.pick(plan.project(plan.gather(x), std::move(norm), {{std::move(output)}})[0], cap);
  return std::move(plan).finish();
}

}  // namespace ridge
