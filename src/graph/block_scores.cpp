#include "graph/block_scores.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "format/codecs.h"

namespace ridge {
namespace {

std::vector<float> row_of(const Matrix& table, uint32_t token) {
  std::vector<float> values(table.columns);
  decode_row(table, token, values);
  return values;
}

float product_with_row(std::span<const float> values, const Matrix& table, uint32_t token) {
  return std::inner_product(values.begin(), values.end(), row_of(table, token).begin(), 0.0F);
}

}  // namespace

void rescore(const BlockDraft::Selector& selector, std::span<const float> extras, uint32_t before,
             std::span<Candidate> candidates) {
  std::vector<float> gate = row_of(selector.predecessors, before);
  std::ranges::transform(gate, extras, gate.begin(), std::multiplies());
  for (Candidate& candidate : candidates)
    candidate.logit += product_with_row(gate, selector.successors, candidate.token);
}

float chance_of_acceptance(const BlockDraft::Confidence& confidence, float extra, uint32_t before) {
  return 1 / (1 + std::exp(-extra - product_with_row(confidence.weights, confidence.table, before)));
}

}  // namespace ridge
