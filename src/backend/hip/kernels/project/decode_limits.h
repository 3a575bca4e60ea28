#pragma once

// The sizes and types for which the kernels of decoding are compiled. The host includes this too.

#include <cstdint>

namespace ridge::hip {

// In f32 a token's inputs take four times the shared memory.
constexpr uint32_t most_matvec_slices(bool int8, uint32_t tokens) { return int8 || tokens <= 2 ? 16 : 4; }

// For one token in int8, a bank of only one of these types has a kernel of its own, which needs fewer registers.
// clang-format off
#define FOR_EACH_LONE_TYPE(X)                                     \
  X(Q4_0) X(Q5_0) X(Q8_0) X(Q2_K) X(Q3_K) X(Q4_K) X(Q5_K) X(Q6_K) \
  X(IQ3_XXS) X(IQ3_S) X(IQ4_NL) X(IQ4_XS) X(MQ4) X(MQ4_V2)
// clang-format on

inline constexpr uint32_t kMostWideSlices = 8;
inline constexpr uint32_t kWideTokens = 8;

inline constexpr uint32_t kMostExpertSlices = 20;
inline constexpr uint32_t kMostRouted = 1024;
inline constexpr uint32_t kMostChosen = 32;
inline constexpr uint32_t kMostSortedExperts = 2 * kMostRouted;  // with the shared ones

}  // namespace ridge::hip
