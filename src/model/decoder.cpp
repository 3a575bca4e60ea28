#include "model/decoder.h"

#include <utility>
#include <vector>

#include "model/mixture.h"
#include "model/pooling.h"

namespace ridge {

Decoder::Decoder(const Shape& shape, Weights& weights)
    : shape_(shape), weights_(weights), x_(plan_.embed_prompt(weights.embedding())) {}

Weights::Scope Decoder::begin_layer(uint32_t layer) {
  plan_.begin_layer();
  plan_.declare_hidden(x_);
  return weights_.layer(layer);
}

void Decoder::add_attention(const Weights::Scope& layer, Norm norm, AttentionStyle style) {
  const uint32_t d = shape_.width;
  std::vector<Project::Part> parts{
      layer.part("attn_q", shape_.query_width() * (shape_.gated_queries ? 2 : 1), d),
      layer.part("attn_k", shape_.kv_width(), d),
      layer.part("attn_v", shape_.kv_width(), d),
  };
  const std::vector<Slice> inputs = plan_.project(x_, std::move(norm), std::move(parts));
  const Slice mixed = plan_.attend({
      .query = inputs[0],
      .key = inputs[1],
      .value = inputs[2],
      .heads = shape_.heads,
      .kv_heads = shape_.kv_heads,
      .head_size = shape_.head_size,
      .gated = shape_.gated_queries,
      .query_norm = std::move(style.query_norm),
      .key_norm = std::move(style.key_norm),
      .rope = std::move(style.rope),
      .window = shape_.window,
      .growth = style.growth,
  });
  plan_.add_projection(x_, mixed, layer.matrix("attn_output", d, mixed.width));
}

void Decoder::add_delta_net(const Weights::Scope& layer, Norm norm, DeltaInputs inputs, DeltaNet op) {
  const Slice mixed = ridge::add_delta_net(plan_, x_, std::move(norm), std::move(inputs), std::move(op));
  plan_.add_projection(x_, mixed, layer.matrix("ssm_out", shape_.width, mixed.width));
}

void Decoder::add_feed_forward(const Weights::Scope& layer, Norm norm, bool renormalised) {
  if (shape_.experts > 0 && !layer.contains("ffn_gate.weight")) {
    Mixture op = read_mixture(shape_, layer);
    op.input = op.output = x_;
    op.norm = std::move(norm);
    op.renormalised = renormalised;
    plan_.add_mixture(std::move(op));
    return;
  }
  const uint32_t d = shape_.width;
  Matrix gate = layer.matrix("ffn_gate", shape_.feed_forward, d);
  Matrix up = layer.matrix("ffn_up", shape_.feed_forward, d);
  const Slice hidden = plan_.gate(x_, std::move(norm), std::move(gate), std::move(up));
  plan_.add_projection(x_, hidden, layer.matrix("ffn_down", d, hidden.width));
}

Plan Decoder::finish(Norm norm) {
  plan_.declare_hidden(x_);
  plan_.pick(plan_.project(plan_.gather(x_), std::move(norm), {{weights_.output()}})[0]);
  return std::move(plan_).finish();
}

Plan Decoder::finish_pooled(Norm norm, Pooling pooling) {
  const Slice normed = plan_.lasting(shape_.width, Rows::Tokens);
  plan_.append(Spread{.streams = x_, .count = 1, .norm = std::move(norm), .output = normed});
  plan_.yield(pool(plan_, normed, pooling));
  return std::move(plan_).finish();
}

Plan Decoder::finish_scored(Norm norm, Matrix row) {
  plan_.yield(plan_.project(plan_.gather(x_), std::move(norm), {{std::move(row)}})[0]);
  return std::move(plan_).finish();
}

}  // namespace ridge
