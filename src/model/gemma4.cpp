// Gemma 4: Gemma 3's layers, in some sizes with experts beside the feed-forward block, an input of each layer's own,
// or last layers that read earlier ones' keys and values.
//
//   x = sqrt(d) token_embd[token]
//   each layer:  x += N(attn_output Attention(N(x; attn_norm)); post_attention_norm)
//                x += N(FeedForward(x); post_ffw_norm)
//                x += N(proj (gelu(inp_gate x) * the layer's own input); post_norm)
//                x *= layer_output_scale
//   logits = c tanh(output N(x; output_norm) / c)

#include <cmath>
#include <map>

#include "base/error.h"
#include "graph/plan.h"
#include "model/architectures.h"
#include "model/gemma.h"
#include "model/mixture.h"
#include "model/windows.h"

namespace ridge {
namespace {

constexpr std::array<Names, 15> kNames{{
    {"layer_output_scale.weight", "layer_scalar"},
    {"ffn_gate_inp.scale", "router.scale"},
    {"ffn_gate_inp", "router.proj"},
    {"ffn_down_exps.scale", "router.per_expert_scale"},
    {"ffn_gate_up_exps", "experts.gate_up_proj"},
    {"ffn_down_exps", "experts.down_proj"},
    {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"},
    {"post_ffw_norm_1", "post_feedforward_layernorm_1"},
    {"post_ffw_norm_2", "post_feedforward_layernorm_2"},
    {"per_layer_token_embd", "embed_tokens_per_layer"},
    {"per_layer_model_proj", "per_layer_model_projection"},
    {"per_layer_proj_norm", "per_layer_projection_norm"},
    {"inp_gate", "per_layer_input_gate"},
    {"proj", "per_layer_projection"},
    {"post_norm", "post_per_layer_input_norm"},
}};

constexpr Names kOwnInputWidth{"embedding_length_per_layer_input", "hidden_size_per_layer_input"};

// What the layers' own inputs look up at the rows of an image.
uint32_t padding_token(const Settings& settings, uint32_t vocabulary) {
  const std::string key = settings.from_gguf() ? "tokenizer.ggml.padding_token_id" : settings.key({"", "pad_token_id"});
  const int64_t token = settings.metadata().integer(key).value_or(0);
  return token >= 0 && token < vocabulary ? token : 0;
}

class Gemma4 {
 public:
  Gemma4(const Settings& settings, const Shape& shape, Weights& weights)
      : settings_(settings),
        shape_(shape),
        weights_(weights),
        d_(shape.width),
        x_(plan_.embed_prompt(weights.embedding(), std::sqrt(d_), padding_token(settings, weights.embedding().rows))) {
    if (shape.experts > 0) expert_sums_ = plan_.input(d_);
    if (settings.integer(kOwnInputWidth) > 0 || weights.global().contains(kLayerTable)) find_own_inputs();
  }

  void add_layer(uint32_t l, uint32_t window, bool borrows) {
    plan_.begin_layer();
    plan_.declare_hidden(x_);
    const Weights::Scope layer = weights_.layer(l);
    constexpr std::string_view kScale = "layer_output_scale.weight";
    const float scale = layer.contains(kScale) ? layer.floats(kScale, {1})[0] : 1;
    add(attention(l, window, borrows), layer.norm("post_attention_norm", d_), {.cleared = expert_sums_});
    const Slice dense = feed_forward(layer);
    add(dense, layer.norm("post_ffw_norm", d_), {.pair = experts(layer), .scale = own_inputs_ ? 1 : scale});
    if (own_inputs_) add(own_input(l), layer.norm("post_norm", d_), {.scale = scale});
  }

  Plan finish() && {
    const Norm norm = weights_.global().norm("output_norm", d_);
    return finish_capped(std::move(plan_), x_, norm, weights_.output(), logit_cap(settings_));
  }

 private:
  void add(Slice branch, Norm norm, AddNormed op) {
    op.input = branch;
    op.norm = std::move(norm);
    op.base = op.output = x_;
    plan_.add_normed(std::move(op));
  }

  Slice product(const Weights::Scope& scope, std::string_view stem, uint32_t rows, Slice input) {
    return plan_.project(input, std::nullopt, {{scope.matrix(stem, rows, input.width)}})[0];
  }

  // Only a layer without a window may use its keys as values. A folder says whether it does, and a GGUF shows it.
  bool has_values(const Weights::Scope& layer, uint32_t window) const {
    if (window > 0) return true;
    return settings_.from_gguf() ? layer.contains("attn_v.weight") : settings_.flag({"", "attention_k_eq_v"}) != true;
  }

  // A GGUF has no key for it. Of the published sizes, just those with inputs of each layer's own read images causally.
  bool sees_whole_images() const {
    if (settings_.from_gguf()) return !own_inputs_;
    const auto& entries = settings_.metadata().entries();
    const auto found = entries.find(settings_.key({"", "use_bidirectional_attention"}));
    if (found != entries.end()) return found->second == Metadata::Value(std::string_view("vision"));
    return settings_.metadata().text("model_type") == "gemma4_unified";  // transformers' defaults
  }

  // Scores are not scaled, values are normalised, and without attn_v they are the keys as projected.
  Slice attention(uint32_t l, uint32_t window, bool borrows) {
    const Weights::Scope layer = weights_.layer(l);
    if (borrows && !lenders_.contains(window)) {
      throw InputError("layer {} shares the keys of a layer that the model lacks; download or convert it again", l);
    }
    Attention op = attention_shape(settings_, shape_, weights_, l, window, borrows ? &lenders_[window] : nullptr);
    op.sees_whole_images = window > 0 && sees_whole_images();
    std::vector<Project::Part> parts;
    parts.push_back({layer.matrix("attn_q", op.heads * op.head_size, d_)});
    op.query_norm = times(std::sqrt(op.head_size), layer.norm("attn_q_norm", op.head_size));
    if (borrows) {
      for (const std::string_view unused : {"attn_k", "attn_v", "attn_k_norm"}) layer.ignore(unused);
    } else {
      parts.push_back({layer.matrix("attn_k", op.kv_heads * op.head_size, d_)});
      if (has_values(layer, window)) parts.push_back({layer.matrix("attn_v", op.kv_heads * op.head_size, d_)});
      op.key_norm = layer.norm("attn_k_norm", op.head_size);
      op.value_epsilon = shape_.epsilon;
    }
    const std::vector<Slice> heads = plan_.project(x_, layer.norm("attn_norm", d_), std::move(parts));
    op.query = heads.front();
    op.key = heads[borrows ? 0 : 1];
    op.value = heads.back();
    if (!borrows) lenders_[window] = {plan_.next_op(), op.kv_heads, op.head_size};
    return product(layer, "attn_output", d_, plan_.attend(std::move(op)));
  }

  Slice feed_forward(const Weights::Scope& layer) {
    const uint32_t hidden = feed_forward_width(layer);
    return product(layer, "ffn_down", d_,
                   plan_.gate(x_, layer.norm("ffn_norm", d_), layer.matrix("ffn_gate", hidden, d_),
                              layer.matrix("ffn_up", hidden, d_), Epilogue::GeluGated));
  }

  // With experts, FeedForward(x) = N(the dense block; post_ffw_norm_1) + N(their mixture; post_ffw_norm_2). They read
  // N(x; pre_ffw_norm_2), and the router N(x; ffn_gate_inp.scale) / sqrt(d).
  std::optional<AddNormed::Pair> experts(const Weights::Scope& layer) {
    if (!expert_sums_) return {};
    Mixture op = read_mixture(shape_, layer);
    op.input = x_;
    op.norm = layer.norm("pre_ffw_norm_2", d_);
    op.router_norm = times(1 / std::sqrt(d_), {layer.floats("ffn_gate_inp.scale", {d_}), shape_.epsilon});
    op.expert_scales = layer.floats("ffn_down_exps.scale", {shape_.experts});
    op.gating = Epilogue::GeluGated;
    op.renormalised = settings_.flag({"expert_weights_norm", ""}).value_or(true);
    op.output = *expert_sums_;
    plan_.add_mixture(std::move(op));
    return {{*expert_sums_, layer.norm("post_ffw_norm_1", d_), layer.norm("post_ffw_norm_2", d_)}};
  }

  // Layer l's own input is its P values of each term of
  //   (sqrt(P) per_layer_token_embd[token] + N(per_layer_model_proj x / sqrt(d); per_layer_proj_norm)) / sqrt(2)
  void find_own_inputs() {
    const Weights::Scope global = weights_.global();
    const uint32_t p = settings_.count(kOwnInputWidth, kMaxWidth / shape_.layers, 256);
    if (p % 4 != 0) settings_.refuse(kOwnInputWidth, "Ridge needs a multiple of 4");
    const Matrix table = global.matrix("per_layer_token_embd", weights_.embedding().rows, shape_.layers * p);
    own_inputs_ = {.input = product(global, "per_layer_model_proj", table.columns, x_),
                   .norm = global.norm("per_layer_proj_norm", p),
                   .base = plan_.embed(table, std::sqrt(p)),
                   .scale = std::sqrt(0.5F),
                   .gated = true};
    own_inputs_->norm.epsilon *= d_;  // which is all that dividing its input by sqrt(d) does to a norm
  }

  Slice own_input(uint32_t l) {
    const Weights::Scope layer = weights_.layer(l);
    AddNormed op = *own_inputs_;
    const uint32_t p = op.norm.weight.size();
    for (Slice* all : {&op.input, &op.base}) *all = {all->buffer, l * p, p};
    const Slice gated = op.output = product(layer, "inp_gate", p, x_);
    plan_.add_normed(std::move(op));
    return product(layer, "proj", d_, gated);
  }

  const Settings& settings_;
  const Shape& shape_;
  Weights& weights_;
  uint32_t d_;
  PlanBuilder plan_;
  Slice x_;
  std::optional<Slice> expert_sums_;
  std::optional<AddNormed> own_inputs_;  // with the slices of all layers
  std::map<uint32_t, Lender> lenders_;   // by window, the last op that has a cache
};

}  // namespace

Plan plan_gemma4(const Settings& settings, const Shape& shape, Weights& weights) {
  constexpr Names kBorrowers{"attention.shared_kv_layers", "num_kv_shared_layers"};
  // Gemma 3's defaults would be wrong, so these must be there.
  settings.positive({"rope.freq_base", "rope_parameters.full_attention.rope_theta"});
  for (const Names key : {Names{"attention.sliding_window", "sliding_window"},
                          Names{"attention.sliding_window_pattern", "layer_types"}}) {
    settings.require(key);
  }
  if (settings.from_gguf()) weights.global().rows("rope_freqs", kMaxWidth);
  weights.add_names(kGemmaNames);
  weights.add_names(kNames);
  const std::vector<uint32_t> windows = read_windows(settings, shape, kGemmaWindowPeriod);
  const uint32_t borrowers = settings.integer(kBorrowers) > 0 ? settings.count(kBorrowers, shape.layers) : 0;

  Gemma4 model(settings, shape, weights);
  for (uint32_t l = 0; l < shape.layers; ++l) model.add_layer(l, windows[l], l + borrowers >= shape.layers);
  return std::move(model).finish();
}

}  // namespace ridge
