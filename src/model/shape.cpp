#include "model/shape.h"

#include <algorithm>

#include "model/foreign_settings.h"
#include "model/rope.h"

namespace ridge {
namespace {

constexpr Names kDraftLayers{"nextn_predict_layers", ""};
constexpr Names kWidth{"embedding_length", "hidden_size"};
constexpr Names kFeedForward{"feed_forward_length", "intermediate_size"};
constexpr Names kExperts{"expert_count", "num_experts"};
constexpr Names kKvHeads{"attention.head_count_kv", "num_key_value_heads"};
constexpr Names kHeadSize{"attention.key_length", "head_dim"};
constexpr Names kWindow{"attention.sliding_window", "sliding_window"};
constexpr Names kKinds{"", "layer_types"};

void refuse_other_computations(const Settings& settings) {
  constexpr Names kActivation{"hidden_activation", "hidden_act"};
  const std::string_view activation = settings.text(kActivation).value_or("silu");
  if (activation != "silu" && activation != "swish") settings.refuse(kActivation, "Ridge computes only silu");
  refuse_if_set(settings, {"final_logit_softcapping", "final_logit_softcapping"}, "cap the logits");
  refuse_if_set(settings, {"attention.shared_kv_layers", "num_kv_shared_layers"}, "share keys between layers");
}

bool has_short_window(const Settings& settings, const Shape& shape) {
  const int64_t window = settings.integer(kWindow).value_or(0);
  return window > 0 && window < shape.context;
}

// Many configurations name a window that no layer uses.
void refuse_sliding_window(const Settings& settings, const Shape& shape) {
  if (!has_short_window(settings, shape)) return;
  if (!settings.from_gguf()) {
    if (settings.flag({"", "use_sliding_window"}) != true) return;
    const std::vector<std::string_view> kinds = settings.metadata().texts(settings.key(kKinds));
    const bool used = kinds.empty() ? settings.integer({"", "max_window_layers"}) < shape.layers
                                    : std::ranges::count(kinds, "sliding_attention") > 0;
    if (!used && shape.experts == 0) return;  // with experts, transformers gives every layer the window
  }
  settings.refuse(kWindow, "Ridge knows this architecture only without a sliding window");
}

}  // namespace

void read_experts(const Settings& settings, Shape& shape) {
  constexpr uint32_t kMostExperts = 1024;
  constexpr uint32_t kMostChosen = 32;
  constexpr uint32_t kMostSharedPieces = 16;
  constexpr Names kLocalExperts{"", "num_local_experts"};
  constexpr Names kExpertWidth{"expert_feed_forward_length", "moe_intermediate_size"};
  constexpr Names kSharedWidth{"expert_shared_feed_forward_length", "shared_expert_intermediate_size"};
  shape.experts = settings.count(settings.contains(kLocalExperts) ? kLocalExperts : kExperts, kMostExperts);
  const Names chosen{"expert_used_count",
                     settings.contains({"", "top_k_experts"}) ? "top_k_experts" : "num_experts_per_tok"};
  shape.chosen_experts = settings.count(chosen, std::min(shape.experts, kMostChosen));
  const Names width = !settings.contains(kExpertWidth) && settings.contains(kFeedForward) ? kFeedForward : kExpertWidth;
  shape.expert_width = settings.count(width, kMaxWidth);
  if (shape.expert_width % 4 != 0) settings.refuse(width, "Ridge needs a multiple of 4");
  if (settings.integer(kSharedWidth) > 0)
    shape.shared_width = settings.count(kSharedWidth, kMostSharedPieces * shape.expert_width);
}

Shape read_windowed_shape(const Settings& settings, bool has_experts, std::optional<uint32_t> usual_heads) {
  refuse_other_computations(settings);
  const uint32_t blocks = settings.count({"block_count", "num_hidden_layers"}, kMaxLayers);
  const int64_t drafts = settings.integer(kDraftLayers).value_or(0);
  if (drafts < 0 || drafts >= blocks) settings.refuse(kDraftLayers, "that leaves no layer to run");

  Shape shape;
  shape.layers = blocks - drafts;
  shape.draft_layers = drafts;
  shape.width = settings.count(kWidth, kMaxWidth);
  if (has_experts) {
    read_experts(settings, shape);
  } else if (settings.integer(kExperts) > 0) {
    settings.refuse(kExperts, "Ridge knows this architecture only as a dense model");
  }
  if (!has_experts || settings.integer(kFeedForward) > 0) shape.feed_forward = settings.count(kFeedForward, kMaxWidth);
  shape.heads = settings.count({"attention.head_count", "num_attention_heads"}, kMaxHeads, usual_heads);
  shape.kv_heads = settings.count(kKvHeads, kMaxHeads, shape.heads);
  shape.head_size = settings.count(kHeadSize, kMaxWidth, std::max(1U, shape.width / shape.heads));
  shape.context =
      std::max(settings.count({"context_length", "max_position_embeddings"}, kMaxContext), extended_context(settings));
  shape.epsilon = settings.positive({"attention.layer_norm_rms_epsilon", "rms_norm_eps"});

  if (shape.width % 4 != 0) settings.refuse(kWidth, "Ridge needs a multiple of 4");
  if (shape.feed_forward % 4 != 0) settings.refuse(kFeedForward, "Ridge needs a multiple of 4");
  if (shape.heads % shape.kv_heads != 0) settings.refuse(kKvHeads, "that does not divide the number of query heads");
  if (shape.head_size % 8 != 0 || shape.head_size > 256) {
    settings.refuse(settings.contains(kHeadSize) ? kHeadSize : kWidth,
                    "Ridge needs attention heads whose size is a multiple of 8, up to 256");
  }
  constexpr Names kValueSize{"attention.value_length", ""};
  if (settings.integer(kValueSize).value_or(shape.head_size) != shape.head_size) {
    settings.refuse(kValueSize, "Ridge needs values of the same size as keys");
  }
  return shape;
}

Shape read_shape(const Settings& settings, bool has_experts, std::optional<uint32_t> usual_heads) {
  const Shape shape = read_windowed_shape(settings, has_experts, usual_heads);
  refuse_sliding_window(settings, shape);
  return shape;
}

Shape read_mistral_shape(const Settings& settings) {
  Shape shape = read_shape(settings, false);
  if (!has_short_window(settings, shape)) return shape;
  if (settings.contains(kKinds)) settings.refuse(kKinds, "Ridge needs one window for all layers in this architecture");
  shape.window = settings.count(kWindow, kMaxWindow);
  return shape;
}

Shape read_idefics_shape(const Settings& settings) {
  constexpr Names kType{"", "model_type"};
  constexpr uint32_t kUsualHeads = 32;  // transformers' default, which published folders leave out
  if (settings.text(kType).value_or("llama") != "llama")
    settings.refuse(kType, "Ridge knows this architecture only with a llama model");
  return read_shape(settings, false, kUsualHeads);
}

}  // namespace ridge
