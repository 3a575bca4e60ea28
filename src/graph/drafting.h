#pragma once

// The noise that the sampler and the drafters share, and the rule by which a draft is drawn.
// The kernels' pick/drafting.glsl and pick/drafting.h have the same for the GPU.

#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "graph/batch.h"

namespace ridge {

// Draws a token by the Gumbel-max trick. Each token finishes after its noise divided by its weight, and the first wins.
// The noise is a standard exponential variate that depends only on the seed, the position and the token. So a token's
// chance is in proportion to its weight, and two similar distributions mostly have the same winner.
class TokenRace {
 public:
  TokenRace(uint64_t seed, uint32_t position) : seed_(seed), position_(position) {}

  // Whether the token takes the lead, which one of no weight never does.
  bool enter(uint32_t token, double weight);
  uint32_t winner() const { return winner_; }

 private:
  uint64_t seed_;
  uint32_t position_;
  uint32_t winner_ = 0;
  double earliest_ = std::numeric_limits<double>::infinity();
};

// Draft number `index` of the output: the winner among those candidates that top-p and min-p keep. They are tokens of
// the model, in any order, and `log_sum_exp` is as in Candidates. Empty if that is not finite.
std::optional<uint32_t> draw_draft(const Output& output, uint32_t index, std::span<const Candidate> candidates,
                                   float log_sum_exp);

// The most drafts that an output of the batch asks for.
uint32_t most_drafts(const Batch& batch);

// The position after the last that the batch reads in one of its spans, with the drafts that a draft head reads there.
uint32_t end_of_span(const Batch& batch, size_t span);

}  // namespace ridge
