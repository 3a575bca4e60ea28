#pragma once

// The blocks that most decoder-only models are made of.

#include <functional>
#include <optional>

#include "graph/plan.h"
#include "model/delta_layers.h"
#include "model/shape.h"
#include "model/weights.h"

namespace ridge {

struct DraftHead;
enum class Pooling : uint32_t;

// What sets one architecture's attention apart.
struct AttentionStyle {
  Rope rope;
  std::optional<Norm> query_norm;
  std::optional<Norm> key_norm;
  QueryGrowth growth;
};

// Builds the plan of a decoder whose blocks each add to a residual x, which starts as token_embd[token].
class Decoder {
 public:
  Decoder(const Shape& shape, Weights& weights);

  // The blocks from here on make up this layer of the model. Returns its tensors.
  Weights::Scope begin_layer(uint32_t layer);

  // x += attn_output Attention(attn_q n, attn_k n, attn_v n), with n = N(x; norm) and any biases of the three
  void add_attention(const Weights::Scope& layer, Norm norm, AttentionStyle style);

  // x += ssm_out DeltaNet(each of the inputs times N(x; norm))
  void add_delta_net(const Weights::Scope& layer, Norm norm, DeltaInputs inputs, DeltaNet op);

  // x += ffn_down (silu(ffn_gate n) * ffn_up n), with n = N(x; norm); or, if the layer has a router, the mixture of
  // such experts. `renormalised` is as in Mixture.
  void add_feed_forward(const Weights::Scope& layer, Norm norm, bool renormalised = true);

  // Comes after the last block. `add_layer` adds the head's own, whose norms multiply by `offset` plus their weights.
  using AddLayer = std::function<void(const Weights::Scope& layer, float offset)>;
  void add_draft_head(const DraftHead& head, const Norm& output_norm, const AddLayer& add_layer);

  // logits = output N(x; norm)
  Plan finish(Norm norm);
  // Plans that yield a vector: the pooled N(x; norm), or its last row's product with `row`.
  Plan finish_pooled(Norm norm, Pooling pooling);
  Plan finish_scored(Norm norm, Matrix row);

 private:
  const Shape& shape_;
  Weights& weights_;
  PlanBuilder plan_;
  Slice x_;
};

}  // namespace ridge
