#pragma once

// The largest sizes for which the kernels of decoding are compiled. The host includes this too.

#include <cstdint>

namespace ridge::hip {

// In f32 a token's inputs take four times the shared memory.
constexpr uint32_t most_matvec_slices(bool int8, uint32_t tokens) { return int8 || tokens <= 2 ? 16 : 4; }

inline constexpr uint32_t kMostWideSlices = 8;
inline constexpr uint32_t kWideTokens = 8;

inline constexpr uint32_t kMostExpertSlices = 20;
inline constexpr uint32_t kMostRouted = 1024;
inline constexpr uint32_t kMostChosen = 32;
inline constexpr uint32_t kMostSortedExperts = 2 * kMostRouted;  // with the shared ones

}  // namespace ridge::hip
