#include "model/encoder.h"

#include <utility>

#include "base/error.h"

namespace ridge {
namespace {

constexpr uint32_t kMostTypes = 16;
constexpr uint32_t kMostLabels = 1 << 16;
constexpr uint32_t kWidestEncoder = 1 << 14;

// llama-quantize writes a matrix of one row as a plain vector.
uint32_t count_rows(const Weights::Scope& scope, std::string_view stem, uint32_t limit) {
  return scope.is_vector(stem) ? 1 : scope.rows(stem, limit);
}

}  // namespace

Shape read_encoder_shape(const Settings& settings, const EncoderKeys& keys) {
  Shape shape;
  shape.layers = settings.count(keys.layers, kMaxLayers);
  shape.width = settings.count(keys.width, kWidestEncoder);
  shape.feed_forward = settings.count(keys.feed_forward, kMaxWidth);
  shape.heads = shape.kv_heads = settings.count(keys.heads, kMaxHeads);
  shape.head_size = shape.width / shape.heads;
  shape.epsilon = settings.positive(keys.epsilon, 1e-12);
  if (shape.feed_forward % 4 != 0) settings.refuse(keys.feed_forward, "Ridge needs a multiple of 4");
  if (shape.width % (8 * shape.heads) != 0 || shape.head_size > 256)
    settings.refuse(keys.width, "Ridge needs attention heads whose size is a multiple of 8, up to 256");
  for (const Names causal : {Names{"attention.causal", "is_decoder"}, Names{"", "causal"}}) {
    if (settings.flag(causal) == true) settings.refuse(causal, "Ridge knows this architecture only as an encoder");
  }
  return shape;
}

EncoderBuilder::EncoderBuilder(const Shape& shape, Weights& weights, std::vector<float> positions,
                               const VectorHead& head)
    : shape_(shape), weights_(weights), head_(head), x_(plan_.embed(weights.embedding())) {
  const Weights::Scope global = weights.global();
  const uint32_t types = count_rows(global, "token_types", kMostTypes);
  AddPositions op{.positions = std::move(positions),
                  .types = global.floats("token_types.weight", {types, shape.width}),
                  .output = x_};
  // A reranker was trained with the second type on its documents.
  if (head.ranks && types > 1) op.separator = head.tokens.separator;
  op.types.resize(size_t{shape.width} * (op.separator ? 2 : 1));
  plan_.append(std::move(op));
  plan_.append(layer_norm(global, "token_embd_norm"));
}

Weights::Scope EncoderBuilder::begin_layer(uint32_t layer) {
  plan_.begin_layer();
  return weights_.layer(layer);
}

// The first BERT checkpoints call a norm's tensors gamma and beta.
LayerNorm EncoderBuilder::layer_norm(const Weights::Scope& scope, std::string_view stem) const {
  const bool is_old = scope.contains(format_text("{}.gamma", stem));
  const auto read = [&](std::string_view part) {
    return scope.floats(format_text("{}.{}", stem, part), {shape_.width});
  };
  return {.input = x_,
          .norm = {read(is_old ? "gamma" : "weight"), shape_.epsilon},
          .bias = read(is_old ? "beta" : "bias"),
          .output = x_};
}

void EncoderBuilder::add_branch(const Weights::Scope& layer, std::string_view product, Slice input,
                                std::string_view norm) {
  const Slice branch = plan_.project(input, {}, {layer.part(product, shape_.width, input.width)})[0];
  LayerNorm op = layer_norm(layer, norm);
  op.branch = branch;
  plan_.append(std::move(op), {branch});
}

void EncoderBuilder::add_attention(const Weights::Scope& layer, std::vector<Project::Part> parts, Rope rope) {
  const std::vector<Slice> inputs = plan_.project(x_, {}, std::move(parts));
  const Slice mixed = plan_.attend_fully({.query = inputs[0],
                                          .key = inputs[1],
                                          .value = inputs[2],
                                          .heads = shape_.heads,
                                          .head_size = shape_.head_size,
                                          .rope = std::move(rope)});
  add_branch(layer, "attn_output", mixed, "attn_output_norm");
}

void EncoderBuilder::add_feed_forward(const Weights::Scope& layer, Activation function) {
  const Slice hidden = plan_.project(x_, {}, {layer.part("ffn_up", shape_.feed_forward, shape_.width)})[0];
  plan_.append(Activate{function, hidden});
  add_branch(layer, "ffn_down", hidden, "layer_output_norm");
}

void EncoderBuilder::add_gated_feed_forward(const Weights::Scope& layer) {
  const Slice hidden = plan_.gate(x_, {}, layer.matrix("ffn_gate", shape_.feed_forward, shape_.width),
                                  layer.matrix("ffn_up", shape_.feed_forward, shape_.width));
  add_branch(layer, "ffn_down", hidden, "layer_output_norm");
}

Slice EncoderBuilder::score(Slice first_row) {
  const Weights::Scope global = weights_.global();
  const Weights::Scope outside = weights_.outside();
  if (!global.contains("cls.weight") || !outside.contains("cls.output.weight")) {
    throw InputError(
        "the reranker lacks its pooler, which llama.cpp's converter leaves out, so it would rank wrongly; use the "
        "model's safetensors folder, or convert it as docs/embeddings.md shows");
  }
  if (const uint32_t labels = count_rows(outside, "cls.output", kMostLabels); labels > 1)
    throw InputError("the model classifies text into {} labels; use a reranker, which gives one score", labels);
  const Slice pooled = plan_.project(first_row, {}, {global.part("cls", shape_.width, shape_.width)})[0];
  plan_.append(Activate{Activation::Tanh, pooled});
  return plan_.project(pooled, {}, {outside.part("cls.output", 1, shape_.width)})[0];
}

Plan EncoderBuilder::finish() {
  const Slice pooled = pool(plan_, x_, head_.pooling);
  plan_.yield(head_.ranks ? score(pooled) : pooled);
  // The heads of pre-training.
  if (!head_.ranks) weights_.global().ignore_all("cls");
  weights_.outside().ignore_all("cls.predictions");
  weights_.outside().ignore_all("cls.seq_relationship");
  return std::move(plan_).finish();
}

}  // namespace ridge
