// Decodes quantised weights to f32.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "format/matrix.h"

namespace ridge {

// Decodes the whole blocks at `blocks` that fill `weights`. Those of a rotated type are rotated back.
void decode_weights(WeightType type, const std::byte* blocks, std::span<float> weights);

// The weights that a row stands for: decoded, and divided by the matrix's input scales.
void decode_row(const Matrix& matrix, uint32_t row, std::span<float> weights);

}  // namespace ridge
