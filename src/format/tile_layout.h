#pragma once

// How weights lie on a GPU, and experts also in RAM: losslessly, in as many bytes as the file takes, in tiles of 32
// rows.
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
#include <span>

#include "base/arithmetic.h"
#include "format/packing.h"

namespace ridge {

inline constexpr uint32_t kTileRows = 32;

// Where a quantised tile's planes start, in bytes.
struct TilePlanes {
  TilePlanes(const Packing& packing, size_t blocks) {
    const bool headed = has_header(packing);
    high = blocks * kTileRows * (packing.words / 4 * 16);
    extras = blocks * kTileRows * (packing.words * 4);
    factors = extras + kTileRows * (headed ? blocks * 2 : ceil_div(blocks * packing.stored_extra_bits(), 32) * 4);
    factor_bytes = headed && packing.has_minimum ? 0 : packing.factor_bytes();
    end = factors + blocks / packing.factor_runs * kTileRows * factor_bytes;
  }

  size_t high;
  size_t extras;
  size_t factors;
  size_t end;
  uint32_t factor_bytes;  // of a set, in its plane
};

uint64_t tile_bytes(WeightType type, uint32_t columns);

// Writes one of the tiles of some matrices of one type and shape, which share each tile's rows equally.
void pack_tile(std::span<const Matrix> matrices, uint32_t tile, std::byte* target);

}  // namespace ridge
