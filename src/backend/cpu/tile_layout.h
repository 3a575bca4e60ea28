#pragma once

// How weights and activations lie in memory for the product kernel.
//
// A matrix is cut into tiles of 32 rows. In a tile every field is an array with an entry for each row, so a vector's
// lanes are rows at any vector width, and no product ends in a sum across lanes. Experts have the planar tiles of
// format/tile_layout.h instead, which a GPU reads too.

#include <cstddef>
#include <cstdint>

#include "format/tile_layout.h"
#include "graph/ops.h"

namespace ridge::cpu {

static_assert(kTileRows == kColumnAlignment, "a tile's results must never need a partial store");
inline constexpr uint32_t kRunColumns = kRunWeights;  // activations that share a scale

// A tile of floats is simply column after column, padded with zeros to whole runs. A quantised one is a series of
// stretches, each the runs that share their factors (see format/packing.h):
//   the factors;  the runs' extra bits, one after another and cut into bytes;  the runs' words
struct StretchLayout {
  Packing packing;

  constexpr uint32_t runs() const { return packing.factor_runs; }
  constexpr uint32_t extra_bytes() const { return runs() * packing.stored_extra_bits() / 8; }

  // Offsets in bytes, for the tile's first row.
  constexpr size_t factor(uint32_t index) const { return size_t{index} * packing.factor_size * kTileRows; }
  constexpr size_t extra_byte(uint32_t index) const { return factor(packing.factors()) + size_t{index} * kTileRows; }
  constexpr size_t word(uint32_t run, uint32_t index) const {
    return extra_byte(extra_bytes()) + size_t{run * packing.words + index} * kTileRows * sizeof(uint32_t);
  }
  constexpr size_t bytes() const { return word(runs(), 0); }
};

// What activations become before a product: integers for quantised weights, floats for the others.
enum class Operand { Int8, Int16, Float };

// 32 activations of one token, each scale * value. Of every four 16-bit values the middle two are swapped, which
// pairs them as a word's even and odd bytes.
template <class T>
struct Run {
  T values[kRunColumns];
  float scale;
  float sum;  // of the rounded activations: what a group's offset multiplies
  float half_sums[2];
};

template <>
struct Run<float> {
  float values[kRunColumns];
};

constexpr size_t run_bytes(Operand operand) {
  if (operand == Operand::Float) return sizeof(Run<float>);
  return operand == Operand::Int8 ? sizeof(Run<int8_t>) : sizeof(Run<int16_t>);
}

// The activations of a few tokens, as [run][token].
struct OperandBlock {
  Operand type = Operand::Float;
  std::byte* data = nullptr;
  uint32_t runs = 0;
  uint32_t tokens = 0;

  template <class T>
  Run<T>* run(uint32_t index) const {
    return reinterpret_cast<Run<T>*>(data) + size_t{index} * tokens;
  }
};

}  // namespace ridge::cpu
