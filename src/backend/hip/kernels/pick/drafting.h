#pragma once

// Draws a draft from candidates, as graph/drafting.h does.

#include "backend/gpu/params/batch.h"
#include "backend/hip/kernels/common/prelude.h"

namespace ridge::hip {

DEVICE uint scrambled(uint bits) {
  bits = (bits ^ bits >> 16) * 0x85EBCA6B;
  bits = (bits ^ bits >> 13) * 0xC2B2AE35;
  return bits ^ bits >> 16;
}

DEVICE float noise_of(const params::Drafting& rule, uint index, uint token) {
  const uint parts[]{rule.seed_low, rule.position + index, rule.seed_high};
  uint bits = token;
  UNROLL(i, 3) bits = scrambled(bits + 0x9E3779B9) ^ parts[i];
  const float u = (float(scrambled(bits)) + 0.5F) * 0x1p-32F;
  // A GPU's logarithm is too coarse near 1.
  return u < 1.0F / 64 ? u * (1 + u * (0.5F + u / 3)) : -log(max(1 - u, 1e-10F));
}

// The token of draft number `index`, for every thread. Each of the first wanted.candidates threads brings one
// candidate, in any order.
DEVICE uint draw_draft(const params::Output& wanted, uint index, params::Candidate own, float log_sum_exp) {
  constexpr float kNever = 3e38F;
  SHARED params::Candidate runners[params::kMaxCandidates];
  SHARED float finishing_times[params::kMaxCandidates];
  const params::Drafting& rule = wanted.drafting;
  const uint count = wanted.candidates;
  if (thread_index() < count) runners[thread_index()] = own;
  barrier();

  if (thread_index() < count) {
    float top = own.logit;
    for (uint i = 0; i < count; ++i) top = max(top, runners[i].logit);
    const auto weight_of = [&](float logit) INLINED { return exp((logit - top) * wanted.inverse_temperature); };
    float all = 0;
    float before = 0;
    for (uint i = 0; i < count; ++i) {
      const params::Candidate other = runners[i];
      const float weight = weight_of(other.logit);
      all += weight;
      if (other.logit > own.logit || (other.logit == own.logit && other.token < own.token)) before += weight;
    }
    if (rule.open_ended != 0) all = max(all, exp(log_sum_exp - top * wanted.inverse_temperature));
    const float weight = weight_of(own.logit);
    const bool kept = before == 0 || (before < rule.top_p * all && weight >= max(rule.min_p, 1e-30F));
    finishing_times[thread_index()] = kept ? noise_of(rule, index, own.token) / weight : kNever;
  }
  barrier();

  uint winner = 0;
  float earliest = finishing_times[0];
  for (uint i = 1; i < count; ++i) {
    if (finishing_times[i] < earliest) winner = i;
    earliest = min(earliest, finishing_times[i]);
  }
  return runners[winner].token;
}

}  // namespace ridge::hip
