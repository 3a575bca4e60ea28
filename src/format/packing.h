#pragma once

// The one form into which every quantised type is repacked, without loss. packing.cpp alone knows the files' blocks;
// whatever computes with weights knows only this form, and a row of the table in packing_table.h.
//
// A row of weights is cut into runs of 32, and a run into eight quads. A run is one group or two, in which
//
//   weight = scale * multiple * (code - centre) - minimum * the minimum's multiple
//
// A run has some 32-bit words and some extra bits: from the lowest, the codes' own, each group's multiple, and each
// group's multiple of the minimum. A few runs share the factors, that is, the scale and the minimum. Codes are always
// decoded a quad at a time, as the four bytes of a word.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "format/matrix.h"
#include "format/packing_table.h"

namespace ridge {

// MXFP4's levels, in an order that a GPU decodes without a table. The level of k, in two's complement, is k itself, but
// for 5, 7, -7 and -5 it is 2 (k - 1). No weight has -16.
inline constexpr std::array<int8_t, 16> kFp4Levels{0, 1, 2, 3, 4, 8, 6, 12, -8, -16, -6, -12, -4, -3, -2, -1};

// Up to eight runs.
struct PackedUnit {
  std::array<std::array<uint32_t, 8>, kUnitRuns> words;
  std::array<uint32_t, kUnitRuns> extras;        // as they are stored
  std::array<std::byte, 4 * kUnitRuns> factors;  // one set after another
};

// Repacks the file's blocks that make up `runs` runs.
using Packer = void (*)(const std::byte* blocks, uint32_t runs, PackedUnit& unit);
Packer packer_of(WeightType type);

// What a type's indices look up, with the centre added; empty if it has none.
//   Levels   for each byte of two indices, their codes in bytes 0 and 2; then four words with the 16 codes in a row
//   Octets   each point's first quad, then each point's second
//   Quads    each point's quad
//   Ternary  for each point, 0, 1 or 2 in the low half of each byte for its first quad, and in the high half for its
//            second
std::span<const uint32_t> code_table(WeightType type);

}  // namespace ridge
