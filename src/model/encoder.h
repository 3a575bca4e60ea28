#pragma once

// The parts that BERT and its descendants share.

#include <string_view>
#include <vector>

#include "graph/plan.h"
#include "model/pooling.h"
#include "model/shape.h"
#include "model/weights.h"

namespace ridge {

// What an architecture calls its dimensions.
struct EncoderKeys {
  Names layers{"block_count", "num_hidden_layers"};
  Names width{"embedding_length", "hidden_size"};
  Names feed_forward{"feed_forward_length", "intermediate_size"};
  Names heads{"attention.head_count", "num_attention_heads"};
  Names epsilon{"attention.layer_norm_epsilon", "layer_norm_eps"};
};

// Leaves the context to the caller.
Shape read_encoder_shape(const Settings& settings, const EncoderKeys& keys);

// Builds the plan of an encoder that normalises its residual x after each block.
class EncoderBuilder {
 public:
  // x = LayerNorm(token_embd[token] + token_types[type] + positions[place]; token_embd_norm)
  EncoderBuilder(const Shape& shape, Weights& weights, std::vector<float> positions, const VectorHead& head);

  // The blocks from here on make up this layer of the model. Returns its tensors.
  Weights::Scope begin_layer(uint32_t layer);

  // x = LayerNorm(x + attn_output Attention(the three parts of x); attn_output_norm)
  void add_attention(const Weights::Scope& layer, std::vector<Project::Part> parts, Rope rope);

  // x = LayerNorm(x + ffn_down function(ffn_up x); layer_output_norm)
  void add_feed_forward(const Weights::Scope& layer, Activation function);
  // The same with silu(ffn_gate x) * ffn_up x.
  void add_gated_feed_forward(const Weights::Scope& layer);

  // The pooled x or, for a reranker, cls.output tanh(cls x_0).
  Plan finish();

 private:
  LayerNorm layer_norm(const Weights::Scope& scope, std::string_view stem) const;
  void add_branch(const Weights::Scope& layer, std::string_view product, Slice input, std::string_view norm);
  Slice score(Slice first_row);

  const Shape& shape_;
  Weights& weights_;
  VectorHead head_;
  PlanBuilder plan_;
  Slice x_;
};

}  // namespace ridge
