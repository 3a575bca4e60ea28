#pragma once

// One register's values in 32 lanes. Loops over a Row have a fixed length, so the compiler vectorises them.

#include <immintrin.h>

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

namespace emulator {

// Like the hardware, we run a wave of 64 lanes as two halves.
inline constexpr unsigned kLanes = 32;
inline constexpr uint32_t kAllLanes = UINT32_MAX;

struct alignas(64) Row : std::array<uint32_t, kLanes> {};

inline constexpr Row kLaneBits = [] {
  Row bits{};
  for (unsigned lane = 0; lane < kLanes; ++lane) bits[lane] = 1U << lane;
  return bits;
}();

template <class Visit>
void for_each_lane(uint64_t lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(static_cast<unsigned>(std::countr_zero(lanes)));
}

// The mask of the lanes for which holds(lane) is true.
template <class Predicate>
uint32_t lanes_where(Predicate holds) {
  uint32_t lanes = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) lanes |= kLaneBits[lane] & -static_cast<uint32_t>(holds(lane));
  return lanes;
}

inline void copy_lanes(const Row& from, uint32_t lanes, Row& to) {
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const uint32_t taken = -static_cast<uint32_t>((lanes & kLaneBits[lane]) != 0);
    to[lane] = (from[lane] & taken) | (to[lane] & ~taken);
  }
}

template <class T>
T from_bits(uint64_t bits) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

template <class T>
auto to_bits(T value) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<Bits>(value);
  } else {
    return static_cast<Bits>(value);
  }
}

inline float half_to_float(uint32_t bits) { return _cvtsh_ss(static_cast<uint16_t>(bits)); }

template <int Rounding = _MM_FROUND_TO_NEAREST_INT>
uint32_t float_to_half(float value) {
  return _cvtss_sh(value, Rounding);
}

// Turns the f16 in the low bits of 16 words into f32.
inline void widen_16_halves(const uint32_t* from, void* to) {
#ifdef __AVX512F__
  _mm512_storeu_ps(to, _mm512_maskz_cvtph_ps(0xFFFF, _mm512_maskz_cvtepi32_epi16(0xFFFF, _mm512_loadu_si512(from))));
#else
  std::array<uint16_t, 16> halves;
  for (unsigned i = 0; i < 16; ++i) halves[i] = from[i];
  for (unsigned i = 0; i < 16; i += 8) {
    const __m128i eight = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&halves[i]));
    _mm256_storeu_ps(static_cast<float*>(to) + i, _mm256_cvtph_ps(eight));
  }
#endif
}

inline void widen_halves(const Row& from, Row& to) {
  for (unsigned lane = 0; lane < kLanes; lane += 16) widen_16_halves(&from[lane], &to[lane]);
}

template <int Rounding>
void narrow_to_halves(Row& row) {
  for (unsigned lane = 0; lane < kLanes; lane += 8) {
    const __m128i halves = _mm256_cvtps_ph(_mm256_load_ps(reinterpret_cast<const float*>(&row[lane])), Rounding);
    _mm256_store_si256(reinterpret_cast<__m256i*>(&row[lane]), _mm256_cvtepu16_epi32(halves));
  }
}

}  // namespace emulator
