#pragma once

// Chooses a token's experts from its logits, within one wave.

#include "backend/gpu/params/experts.h"
#include "backend/hip/kernels/common/prelude.h"
#include "backend/hip/kernels/project/decode_limits.h"

namespace ridge::hip {

// Keys are ordered as their logits, and are never 0. NaN has a key too, so that a route is always a real expert.
DEVICE uint key_of(float logit) {
  const uint bits = bit_cast<uint>(logit);
  return max((bits & 0x7FFFFFFF) == 0 ? 0x80000000 : int(bits) < 0 ? ~bits : bits | 0x80000000, 1);
}

DEVICE float logit_of(uint key) { return bit_cast<float>(int(key) < 0 ? key & 0x7FFFFFFF : ~key); }

struct Ranked {
  uint expert;
  uint key;
};

template <uint kTurns>
DEVICE Ranked rank_in_turns(Array<const float> logits, uint routed, uint ranks) {
  const uint lane = lane_index();
  uint keys[kTurns];  // 0 once taken
  UNROLL(i, kTurns) keys[i] = key_of(logits[min(i * kLanes + lane, routed - 1)]);
  UNROLL(i, kTurns) keys[i] &= int(i * kLanes + lane - routed) >> 31;
  Ranked kept{};
#pragma nounroll
  for (uint rank = 0; rank < ranks; ++rank) {
    uint best = 0, turn = 0;
    UNROLL(i, kTurns) best = max(best, keys[i]);
    const uint key = largest_word(best);
    UNROLL(i, kTurns) turn = keys[kTurns - 1 - i] == best ? kTurns - 1 - i : turn;
    const uint own = turn * kLanes + lane;
    const uint expert = ~largest_word(best == key ? ~own : 0);
    const uint taken = own == expert ? turn : kTurns;
    UNROLL(i, kTurns) keys[i] = i == taken ? 0 : keys[i];
    if (lane == rank) kept = {expert, key};
  }
  return kept;
}

// Lane r gets the expert of rank r, for the first so many ranks. Of equal logits, the first expert's is the best.
DEVICE Ranked rank_experts(Array<const float> logits, uint routed, uint ranks) {
  static_assert(kMostChosen <= kLanes);
  if (routed <= 8 * kLanes) return rank_in_turns<8>(logits, routed, ranks);
  if (routed <= 16 * kLanes) return rank_in_turns<16>(logits, routed, ranks);
  return rank_in_turns<kMostRouted / kLanes>(logits, routed, ranks);
}

// Calls store(index, route) for each of a token's routes, given the ranks of all its chosen experts.
template <class Store>
DEVICE void weigh_routes(const params::RoutingConstants& routing, Array<const float> logits, params::In expert_scales,
                         Ranked ranked, Store store) {
  const uint lane = lane_index();
  const auto scaled = [&](uint expert, float weight) INLINED {
    return params::Route{expert, routing.scaled ? weight * constants_of<float>(expert_scales)[expert] : weight};
  };
  const float peak = logit_of(shuffle(ranked.key, 0));
  const float weight = lane < routing.chosen ? exp(logit_of(ranked.key) - peak) : 0;
  float sum = weight;
  if (!routing.renormalised) {
    sum = 0;
    for (uint expert = lane; expert < routing.routed; expert += kLanes) sum += exp(logits[expert] - peak);
  }
  sum = wave_sum(sum);
  if (lane < routing.chosen) store(lane, scaled(ranked.expert, weight / sum));
#pragma nounroll
  for (uint i = lane; i < routing.shared; i += kLanes)
    store(routing.chosen + i, scaled(routing.routed + i, sigmoid(logits[routing.routed + i])));
}

}  // namespace ridge::hip
