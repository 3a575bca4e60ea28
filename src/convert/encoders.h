// Quantises f32 weights.

#pragma once

#include <cstddef>
#include <span>

#include "format/matrix.h"

namespace ridge {

inline constexpr float kLargestHalf = 65504;

// Encodes whole blocks of any type that a recipe chooses. Except in F32, no weight may exceed kLargestHalf.
void encode_weights(WeightType type, std::span<const float> weights, std::byte* blocks);

}  // namespace ridge
