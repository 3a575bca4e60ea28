#pragma once

// Acceptance rates of drafts.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "engine/speculation/lookup.h"

namespace ridge {

// How often a kind of guess has lately been right.
class HitRate {
 public:
  explicit constexpr HitRate(double prior) : rate_(prior) {}

  double value() const { return rate_; }

  void add(bool hit) {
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
};

// The chance that a draft is right if those before it were.
struct Odds {
  HitRate head{0.6};
  // After matches of 2, 4, 8, 16 and 32 tokens.
  std::array<HitRate, 5> lookup{HitRate(0.2), HitRate(0.4), HitRate(0.6), HitRate(0.75), HitRate(0.9)};

  static size_t lookup_class(uint32_t match) { return std::bit_width(std::min(match, Lookup::kLongestMatch)) - 2; }
};

}  // namespace ridge
