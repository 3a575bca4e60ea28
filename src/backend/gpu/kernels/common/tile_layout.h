#pragma once

// How weights lie on the device: losslessly, in as many bytes as the file takes, in tiles of 32 rows.
//
// A row is cut into blocks of 32 weights, packed as format/packing.h says, and eight blocks make a unit. A tile is up
// to four planes, each with the row as its innermost index, so that 32 lanes with a row each read consecutive, aligned
// memory:
//
//   codes    [block][word][row]  16 bytes: floats, or four of a block's 32-bit words
//   high     [block][n][row]      4 bytes: the rest of those words
//   extras   [n][row]             4 bytes: the blocks' extra bits, one after another
//   factors  [set][n][row]        2 bytes for a lone scale, or else 4
//
// Q4_K, Q5_K and Q6_K have headers instead of extras, [unit][row] of 16 bytes, so that one read serves a unit. Q6_K's
// are its multiples. The others' are the factors, then bytes with the first four multiples of the scale, of the
// minimum, and the low halves of the last four of both, whose top bits lie above the first four.

#include <cstddef>
#include <cstdint>

#include "format/matrix.h"

namespace ridge::gpu {

inline constexpr uint32_t kTileRows = 32;

// The constant by which packing.glsl knows a type. Types that are decoded alike have the same, and share pipelines.
uint32_t shader_type(WeightType type);

uint64_t tile_bytes(WeightType type, uint32_t columns);

// Puts a row of the matrix into place `slot` of a tile that started as zeros.
void pack_row(const Matrix& matrix, uint32_t row, uint32_t slot, std::byte* tile);

}  // namespace ridge::gpu
