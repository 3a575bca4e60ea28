#pragma once

// Arithmetic that several families of instructions share, as AMD's pseudocode defines it.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace emulator {

template <class T>
T saturate(int64_t value) {
  return std::clamp<int64_t>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

// Rounds towards zero and saturates. NaN becomes 0.
template <class T, class Float>
T to_integer(Float value) {
  using Limits = std::numeric_limits<T>;
  if (value >= static_cast<Float>(Limits::max())) return Limits::max();
  if (value > static_cast<Float>(Limits::min())) return static_cast<T>(value);
  return std::isnan(value) ? 0 : Limits::min();
}

// These prefer a number to NaN, and take -0 to be less than 0.
template <class Float>
Float least(Float a, Float b) {
  return (std::isnan(b) | (a < b) | ((a == b) & (std::copysign(Float{1}, a) < 0))) ? a : b;
}

template <class Float>
Float greatest(Float a, Float b) {
  return (std::isnan(b) | (a > b) | ((a == b) & (std::copysign(Float{1}, a) > 0))) ? a : b;
}

// Extends the sign if T has one.
template <class T>
T extract_bits(T value, unsigned start, unsigned width) {
  constexpr unsigned kBits = 8 * sizeof(T);
  const T shifted = value >> start;
  if (width >= kBits) return shifted;
  const unsigned unused = (kBits - width) % kBits;
  return width == 0 ? 0 : static_cast<T>(static_cast<std::make_unsigned_t<T>>(shifted) << unused) >> unused;
}

template <class T>
T reverse_bits(T value) {
  T reversed = 0;
  for (unsigned bit = 0; bit < 8 * sizeof(T); ++bit) reversed = reversed << 1 | (value >> bit & 1);
  return reversed;
}

// These give -1 where there is no such bit.
template <class T>
int32_t lowest_one(T value) {
  return value == 0 ? -1 : std::countr_zero(value);
}

template <class T>
int32_t zeros_above_highest_one(T value) {
  return value == 0 ? -1 : std::countl_zero(value);
}

inline int32_t leading_sign_bits(int32_t value) {
  return zeros_above_highest_one(static_cast<uint32_t>(value ^ value >> 31));
}

inline float bfloat_to_float(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

// A comparison holds for a set of these outcomes.
inline constexpr int kLess = 1;
inline constexpr int kEqual = 2;
inline constexpr int kGreater = 4;
inline constexpr int kUnordered = 8;

template <class T>
int outcome_of(T a, T b) {
  const int ordered = (a < b ? kLess : 0) | (a == b ? kEqual : 0) | (a > b ? kGreater : 0);
  return ordered != 0 ? ordered : kUnordered;
}

}  // namespace emulator
