#pragma once

// The vector types and the arithmetic that all kernels share.

#include <hwy/highway.h>

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "backend/cpu/instruction_sets.h"

// Loops over arrays of vectors must vanish for the vectors to stay in registers.
#define RIDGE_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace ridge::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<int32_t> kI32;
inline constexpr hn::ScalableTag<uint8_t> kU8;
using Floats = hn::Vec<decltype(kF32)>;
using Ints = hn::Vec<decltype(kI32)>;

inline constexpr uint32_t kLanes = hn::MaxLanes(kF32);
inline constexpr bool kHas32Registers = HWY_TARGET <= HWY_AVX3;

// Heads come in multiples of 8 values, which only the widest vectors can overshoot.
inline constexpr hn::CappedTag<float, 8> kUpTo8;

HWY_INLINE Floats splat(float value) { return hn::Set(kF32, value); }

// Into the L2 cache. Processors foresee neither short rows far apart, nor enough of a long stream for one core to get
// its share of the memory's bandwidth.
HWY_INLINE void prefetch(const void* first, size_t bytes) {
  RIDGE_UNROLL
  for (size_t line = 0; line < bytes; line += 64) __builtin_prefetch(static_cast<const char*>(first) + line, 0, 2);
}

// Values from `index` on, of a head of `size`. Lanes beyond it are zero.
HWY_INLINE Floats load_head(const float* head, uint32_t index, uint32_t size) {
  if (kLanes <= 8 || index + kLanes <= size) return hn::LoadU(kF32, head + index);
  return hn::LoadN(kF32, head + index, size - index);
}

HWY_INLINE void store_head(Floats values, float* head, uint32_t index, uint32_t size) {
  if (kLanes <= 8 || index + kLanes <= size) {
    hn::StoreU(values, kF32, head + index);
  } else {
    hn::StoreN(values, kF32, head + index, size - index);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> load_halves(D d, const void* halves) {
  return hn::PromoteTo(d, hn::LoadU(hn::Rebind<hwy::float16_t, D>(), static_cast<const hwy::float16_t*>(halves)));
}

// Unlike Highway's Exp, this keeps NaN, so that a fault shows in the logits. It is 0 below -80, which keeps slow
// denormal numbers out of the sums.
HWY_INLINE Floats exponential(Floats x) {
  constexpr float kRounder = 0x1.8p23F + 127;  // adding it leaves a biased exponent in the low bits
  constexpr float kLn2High = 0.693359375F;
  constexpr float kLn2Low = -2.12194440e-4F;
  x = hn::IfThenElse(hn::Gt(x, splat(88)), splat(88), x);
  const Floats shifted = hn::MulAdd(x, splat(1.44269504F), splat(kRounder));
  const Floats power = hn::Sub(shifted, splat(kRounder));
  const Floats rest = hn::NegMulAdd(power, splat(kLn2Low), hn::NegMulAdd(power, splat(kLn2High), x));
  constexpr float kTaylor[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
  Floats series = splat(1.0F / 720);
  RIDGE_UNROLL
  for (const float coefficient : kTaylor) series = hn::MulAdd(series, rest, splat(coefficient));
  const Floats two_to_power = hn::BitCast(kF32, hn::ShiftLeft<23>(hn::BitCast(kI32, shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-80)), hn::Mul(series, two_to_power));
}

// value * sigmoid(gate)
HWY_INLINE Floats gated(Floats value, Floats gate) {
  return hn::Div(value, hn::Add(splat(1), exponential(hn::Neg(gate))));
}

HWY_INLINE Floats silu(Floats x) { return gated(x, x); }

HWY_INLINE Floats gelu(Floats x) {
  return gated(x, hn::Mul(x, hn::MulAdd(hn::Mul(x, x), splat(1.5957691F * 0.044715F), splat(1.5957691F))));
}

HWY_INLINE Floats clamp_gated(Floats gate, Floats value) {
  const Floats limited = hn::Min(gate, splat(kGateLimit));
  return hn::Mul(gated(limited, hn::Mul(limited, splat(kGateSlope))),
                 hn::Add(hn::Clamp(value, splat(-kGateLimit), splat(kGateLimit)), splat(1)));
}

inline float sum_of_squares(const float* values, uint32_t count) {
  Floats sums = hn::Zero(kF32);
  uint32_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Floats x = hn::LoadU(kF32, values + i);
    sums = hn::MulAdd(x, x, sums);
  }
  const Floats rest = hn::LoadN(kF32, values + i, count - i);
  return hn::ReduceSum(kF32, hn::MulAdd(rest, rest, sums));
}

// What a norm multiplies every value by, besides its weight.
inline float norm_factor(const Norm& norm, const float* values, uint32_t count) {
  return 1 / std::sqrt(sum_of_squares(values, count) / count + norm.epsilon);
}

inline void scale_head(float* head, uint32_t size, float factor) {
  for (uint32_t i = 0; i < size; i += kLanes)
    store_head(hn::Mul(load_head(head, i, size), splat(factor)), head, i, size);
}

inline void normalise_head(float* head, uint32_t size, const Norm& norm) {
  const Floats factor = splat(norm_factor(norm, head, size));
  for (uint32_t i = 0; i < size; i += kLanes) {
    store_head(hn::Mul(hn::Mul(load_head(head, i, size), factor), load_head(norm.weight.data(), i, size)), head, i,
               size);
  }
}

}  // namespace ridge::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
