#pragma once

// The best of some logits and their share of the softmax's denominator.

#include <algorithm>
#include <limits>

#include "backend/cpu/kernels/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace ridge::cpu::HWY_NAMESPACE {

// Lanes from `end` on are minus infinity.
HWY_INLINE Floats load_logits(const float* logits, uint32_t token, uint32_t end) {
  if (token + kLanes <= end) return hn::LoadU(kF32, logits + token);
  return hn::LoadNOr(splat(-std::numeric_limits<float>::infinity()), kF32, logits + token, end - token);
}

// `best` is a heap with the worst on top, which few vectors of logits can beat.
inline void find_best(const float* logits, uint32_t first, uint32_t end, std::span<Candidate> best) {
  for (Candidate& candidate : best) {
    candidate = {first, logits[first]};
    ++first;
  }
  std::make_heap(best.begin(), best.end(), ranks_before);
  for (; first < end; first += kLanes) {
    if (hn::AllTrue(kF32, hn::Le(load_logits(logits, first, end), splat(best.front().logit)))) continue;
    for (uint32_t token = first; token < std::min(first + kLanes, end); ++token) {
      if (logits[token] <= best.front().logit || !ranks_before({token, logits[token]}, best.front())) continue;
      std::pop_heap(best.begin(), best.end(), ranks_before);
      best.back() = {token, logits[token]};
      std::push_heap(best.begin(), best.end(), ranks_before);
    }
  }
}

// tanh(x) = 2 sigmoid(2 x) - 1
inline void cap_logits(float* logits, uint32_t count, float cap) {
  for (uint32_t i = 0; i < count; i += kLanes) {
    const Floats x = hn::Mul(hn::LoadN(kF32, logits + i, count - i), splat(2 / cap));
    hn::StoreN(hn::Sub(gated(splat(2 * cap), x), splat(cap)), kF32, logits + i, count - i);
  }
}

inline PartialPick scan_logits(const float* logits, uint32_t first, uint32_t end, const Output& output) {
  PartialPick partial{.peak = std::numeric_limits<float>::lowest(), .count = std::min(output.candidates, end - first)};
  const std::span best(partial.best, partial.count);
  find_best(logits, first, end, best);
  for (const Candidate& candidate : best) partial.peak = std::max(partial.peak, candidate.logit);

  // Short sums go into a double, or the peak would swallow the small terms.
  constexpr uint32_t kStretch = 1024;
  double total = 0;
  for (; first < end; first += kStretch) {
    Floats totals = hn::Zero(kF32);
    for (uint32_t token = first; token < std::min(first + kStretch, end); token += kLanes) {
      const Floats below_peak = hn::Sub(load_logits(logits, token, end), splat(partial.peak));
      totals = hn::Add(totals, exponential(hn::Mul(below_peak, splat(output.inverse_temperature))));
    }
    total += hn::ReduceSum(kF32, totals);
  }
  partial.total = static_cast<float>(total);
  return partial;
}

}  // namespace ridge::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
