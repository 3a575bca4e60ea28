#pragma once

// How a model reduces the rows of an input to one vector.

#include <cstdint>

#include "graph/plan.h"
#include "model/model.h"
#include "model/settings.h"

namespace ridge {

// A GGUF's pooling_type for a reranker. Pooling has the numbers below it.
inline constexpr int64_t kRankPooling = 4;

// What a model's files say, or else `usual`. Throws InputError for a way that Ridge lacks.
Pooling read_pooling(const Settings& settings, Pooling usual);

// The most tokens that sentence-transformers gives the model, up to `context`.
uint32_t read_usual_length(const Checkpoint& checkpoint, uint32_t context);

// The caller of the plan chooses the row for Pooling::First and Pooling::Last.
inline Slice pool(PlanBuilder& plan, Slice rows, Pooling pooling) {
  return pooling == Pooling::Mean ? plan.mean(rows) : plan.gather(rows);
}

// What the plan of an embedding or reranking model is to end in.
struct VectorHead {
  bool ranks = false;
  Pooling pooling = Pooling::Mean;
  RankingTokens tokens;
};

}  // namespace ridge
