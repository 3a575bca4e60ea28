#pragma once

// Finds the best few of a workgroup's logits.

#include "backend/gpu/params/batch.h"
#include "backend/hip/kernels/common/prelude.h"

namespace ridge::hip {

inline constexpr uint kPickThreads = 256;

// A logit and its token, as an integer that is larger for the better logit, and then for the lower token.
using Rank = uint64_t;
inline constexpr Rank kNobody = 0;

DEVICE Rank rank_of(float logit, uint token) {
  const uint bits = bit_cast<uint>(logit);
  const uint magnitude = bits & 0x7FFFFFFF;
  const uint key = bits == magnitude || magnitude == 0 ? magnitude | 0x80000000 : ~bits;
  return Rank{magnitude > 0x7F800000 ? 1 : key} << 32 | ~token;  // a NaN comes last
}

DEVICE uint token_of(Rank rank) { return ~uint(rank); }

DEVICE float logit_of(Rank rank) {
  const uint key = rank >> 32;
  return bit_cast<float>(key >= 0x80000000 ? key & 0x7FFFFFFF : ~key);
}

// Lies in shared memory. Each thread brings kOwn ranks.
template <uint kOwn>
class Contest {
 public:
  // Thread i gets the rank in place i, or kNobody. The number of steps does not depend on `wanted`.
  DEVICE Rank run(const Rank (&own)[kOwn], uint wanted) {
    const uint thread = thread_index();
    Rank best = kNobody;
    UNROLL(i, kOwn) best = max(best, own[i]);
    if (thread < params::kMaxCandidates) winners_[thread] = kNobody;
    const uint count = wanted == 1 ? enter_wave_leaders(best) : enter_all_that_reach_the_bar(own, best, wanted);
    for (uint i = thread; i < count; i += kPickThreads) {
      const Rank rank = contenders_[i];
      const uint place = place_among(count, rank);
      if (place < wanted && rank != kNobody) winners_[place] = rank;
    }
    barrier();
    return thread < wanted ? winners_[thread] : kNobody;
  }

 private:
  DEVICE uint place_among(uint count, Rank rank) const {
    uint place = 0;
#pragma unroll 8
    for (uint i = 0; i < count; ++i) place += contenders_[i] > rank;
    return place;
  }

  DEVICE uint enter_wave_leaders(Rank best) {
    best = wave_max(best);
    if (lane_index() == 0) contenders_[wave_index()] = best;
    barrier();
    return kPickThreads / kLanes;
  }

  // The bar is the best rank of the thread that comes in the last wanted place. So at least that many ranks reach it,
  // and they belong to no more than that many threads.
  DEVICE uint enter_all_that_reach_the_bar(const Rank (&own)[kOwn], Rank best, uint wanted) {
    contenders_[thread_index()] = best;
    if (thread_index() == 0) {
      count_ = 0;
      bar_ = kNobody + 1;
    }
    barrier();
    if (best != kNobody && place_among(kPickThreads, best) == wanted - 1) bar_ = best;
    barrier();
    const Rank bar = bar_;
    UNROLL(i, kOwn) {
      if (own[i] >= bar) contenders_[__atomic_fetch_add(&count_, 1, __ATOMIC_RELAXED)] = own[i];
    }
    barrier();
    return uniform(count_);
  }

  alignas(16) Rank contenders_[params::kMaxCandidates * kOwn];
  Rank winners_[params::kMaxCandidates];
  Rank bar_;
  uint count_;
};

}  // namespace ridge::hip
