// Qwen3-Next and Qwen3-Coder-Next. The formulas are Qwen3.5's (qwen35.cpp), with plain RoPE and with the delta rule's
// inputs in another layout.
//
// A key head's value heads are neighbours. ssm_in holds [q; k; v; z] for each key head in turn, and ssm_ba holds
// [beta; alpha] likewise. Newer GGUF files have ssm_in sorted into attn_qkv and attn_gate.

#include <array>
#include <initializer_list>
#include <utility>
#include <vector>

#include "format/scattered.h"
#include "model/architectures.h"
#include "model/qwen35.h"
#include "model/rope.h"

namespace ridge {
namespace {

constexpr std::array<Names, 2> kNames{{{"ssm_in", "linear_attn.in_proj_qkvz"}, {"ssm_ba", "linear_attn.in_proj_ba"}}};

// Each head has runs of these sizes from its row `first` on. This takes all heads' first runs, then their second
// ones...
Project::Part sorted_rows(const Matrix& matrix, uint32_t heads, uint32_t first, std::initializer_list<uint32_t> sizes) {
  const uint32_t period = matrix.rows / heads;
  std::vector<uint32_t> rows;
  for (const uint32_t size : sizes) {
    for (uint32_t i = 0; i < heads * size; ++i) rows.push_back(i / size * period + first + i % size);
    first += size;
  }
  return {picked_rows(matrix, std::move(rows))};
}

DeltaInputs read_inputs(const Weights::Scope& layer, const DeltaNet& op, uint32_t d) {
  const uint32_t heads = op.key_heads;
  const uint32_t group = op.value_heads / heads;
  const uint32_t keys = op.key_size;  // rows of each key head
  const uint32_t values = group * op.value_size;
  const Matrix gates = layer.matrix("ssm_ba", heads * 2 * group, d);
  DeltaInputs inputs{.alpha = sorted_rows(gates, heads, group, {group}), .beta = sorted_rows(gates, heads, 0, {group})};
  if (layer.contains("ssm_in.weight")) {
    const Matrix all = layer.matrix("ssm_in", heads * 2 * (keys + values), d);
    inputs.mixed = sorted_rows(all, heads, 0, {keys, keys, values});
    inputs.gate = sorted_rows(all, heads, 2 * keys + values, {values});
  } else {
    inputs.mixed = {layer.matrix("attn_qkv", heads * (2 * keys + values), d)};
    inputs.gate = {layer.matrix("attn_gate", heads * values, d)};
  }
  return inputs;
}

}  // namespace

Plan plan_qwen3next_with_head(const Settings& settings, const Shape& shape, Weights& weights, const DraftHead* head) {
  weights.add_names(kNames);
  return plan_hybrid(settings, shape, weights, head,
                     {.rope = read_rope(settings, shape, weights, RopePairing::Halves, 0.25),
                      .renormalised = settings.flag({"expert_weights_norm", "norm_topk_prob"}).value_or(true),
                      .order = HeadOrder::Grouped,
                      .read_inputs = read_inputs});
}

Plan plan_qwen3next(const Settings& settings, const Shape& shape, Weights& weights) {
  return plan_qwen3next_with_head(settings, shape, weights, nullptr);
}

}  // namespace ridge
