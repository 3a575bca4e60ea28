#pragma once

// Acceptance rates of drafts.

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "engine/speculation/settings.h"

namespace ridge {

// How often a kind of guess has lately been right.
class HitRate {
 public:
  explicit constexpr HitRate(double prior) : rate_(prior) {}

  double value() const { return rate_; }
  bool is_prior() const { return is_prior_; }

  void add(bool hit) {
    is_prior_ = false;
    weight_ = std::min(weight_ + 1, kMemory);
    rate_ += ((hit ? 1 : 0) - rate_) / weight_;
  }

  // Makes what it has seen count as little as a prior.
  void doubt() { weight_ = std::min(weight_, kPriorWeight); }

 private:
  static constexpr double kPriorWeight = 3;
  static constexpr double kMemory = 32;

  double rate_;
  double weight_ = kPriorWeight;
  bool is_prior_ = true;
};

// For each of a row of drafts, the chance that it is right if those before it were.
using Chances = std::vector<double>;

// Those chances for every kind of draft.
struct Odds {
  using Classes = std::array<HitRate, 5>;

  // Of a block's 1st, 2nd, 3rd and 4th, 5th to 8th, and later drafts.
  Classes block{HitRate(0.7), HitRate(0.7), HitRate(0.7), HitRate(0.7), HitRate(0.7)};
  // By fifths of the confidence that a drafter states, which may be far from how often it is right.
  Classes confident{HitRate(0.1), HitRate(0.3), HitRate(0.5), HitRate(0.7), HitRate(0.9)};
  HitRate head{0.6};
  HitRate forced{0.9};
  HitRate last_forced{0.7};  // which the model may join to what follows
  // After matches of 2, 4, 8, 16 and 32 tokens.
  Classes lookup{HitRate(0.2), HitRate(0.4), HitRate(0.6), HitRate(0.75), HitRate(0.9)};

  // Of the draft at `index` among `count`. For lookup, the index includes the match's length.
  HitRate& of(DraftSource source, uint32_t index, uint32_t count);
  HitRate& of_confidence(float confidence);

  void doubt();
};

}  // namespace ridge
