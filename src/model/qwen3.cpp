// Qwen3, dense or with experts: every query and key head is normalised before RoPE. Its embedding and reranking models
// have the same layers.

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "format/codecs.h"
#include "format/matrix_views.h"
#include "model/architectures.h"
#include "model/decoder.h"
#include "model/pooling.h"
#include "model/rope.h"

namespace ridge {
namespace {

void add_layers(Decoder& decoder, const Settings& settings, const Shape& shape, Weights& weights) {
  const Rope rope = read_rope(settings, shape, weights, RopePairing::Halves);
  const bool renormalised = settings.flag({"expert_weights_norm", "norm_topk_prob"}).value_or(settings.from_gguf());
  for (uint32_t l = 0; l < shape.layers; ++l) {
    const Weights::Scope layer = decoder.begin_layer(l);
    decoder.add_attention(layer, layer.norm("attn_norm", shape.width),
                          {
                              .rope = rope,
                              .query_norm = layer.norm("attn_q_norm", shape.head_size),
                              .key_norm = layer.norm("attn_k_norm", shape.head_size),
                          });
    decoder.add_feed_forward(layer, layer.norm("ffn_norm", shape.width), renormalised);
  }
}

// The softmax of two logits is the sigmoid of their difference, so one row gives the score.
Matrix difference_of_rows(const Matrix& table, uint32_t yes, uint32_t no) {
  if (std::max(yes, no) >= table.rows)
    throw InputError("the reranker's answers lie outside its vocabulary; download or convert the model again");
  std::vector<float> difference(table.columns);
  std::vector<float> other(table.columns);
  decode_row(table, yes, difference);
  decode_row(table, no, other);
  std::ranges::transform(difference, other, difference.begin(), std::minus());
  return float_matrix(std::move(difference), table.columns);
}

Matrix scoring_row(const Shape& shape, Weights& weights, const RankingTokens& tokens) {
  const Weights::Scope outside = weights.outside();
  if (outside.contains("cls.output.weight"))
    return difference_of_rows(outside.matrix("cls.output", 2, shape.width), 0, 1);
  if (outside.contains("score.weight")) return outside.matrix("score", 1, shape.width);
  return difference_of_rows(weights.output(), tokens.yes, tokens.no);
}

}  // namespace

Plan plan_qwen3(const Settings& settings, const Shape& shape, Weights& weights) {
  Decoder decoder(shape, weights);
  add_layers(decoder, settings, shape, weights);
  return decoder.finish(weights.global().norm("output_norm", shape.width));
}

Plan plan_qwen3_vector(const Settings& settings, const Shape& shape, Weights& weights, const VectorHead& head) {
  Decoder decoder(shape, weights);
  add_layers(decoder, settings, shape, weights);
  Norm norm = weights.global().norm("output_norm", shape.width);
  weights.outside().ignore(settings.from_gguf() ? "output" : "lm_head");
  if (!head.ranks) return decoder.finish_pooled(std::move(norm), head.pooling);
  return decoder.finish_scored(std::move(norm), scoring_row(shape, weights, head.tokens));
}

}  // namespace ridge
