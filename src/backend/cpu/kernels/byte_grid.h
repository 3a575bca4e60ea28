#pragma once

// Looks up a grid of 256 quads by permuting bytes, which with vectors of 64 is quicker than gathering.

#include "backend/cpu/kernels/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace ridge::cpu::HWY_NAMESPACE {

class ByteGrid {
 public:
  explicit ByteGrid(const uint32_t* points) {
    for (uint32_t i = 0; i < 4 * kPoints; ++i) coordinates_[i % 4][i / 4] = points[i / 4] >> i % 4 * 8;
  }

  // quads[n] gets the points that byte n of each lane chooses.
  HWY_INLINE void look_up(Ints indices, Ints* quads) const {
    Ints pairs[2][2];  // of coordinates: the first two or the last, for the even bytes or the odd
    RIDGE_UNROLL
    for (uint32_t i = 0; i < 2; ++i)
      transpose<uint8_t>(coordinate(2 * i, indices), coordinate(2 * i + 1, indices), pairs[i][0], pairs[i][1]);
    RIDGE_UNROLL
    for (uint32_t i = 0; i < 2; ++i) transpose<uint16_t>(pairs[0][i], pairs[1][i], quads[i], quads[i + 2]);
  }

 private:
  static constexpr uint32_t kPoints = 256;

  HWY_INLINE Ints coordinate(uint32_t number, Ints indices) const {
    const auto bytes = hn::BitCast(kU8, indices);
    const auto places = hn::IndicesFromVec(kU8, hn::And(bytes, hn::Set(kU8, 127)));
    const uint8_t* table = coordinates_[number];
    const auto low = hn::TwoTablesLookupLanes(kU8, hn::Load(kU8, table), hn::Load(kU8, table + 64), places);
    const auto high = hn::TwoTablesLookupLanes(kU8, hn::Load(kU8, table + 128), hn::Load(kU8, table + 192), places);
    return hn::BitCast(kI32, hn::IfThenElse(hn::TestBit(bytes, hn::Set(kU8, 128)), high, low));
  }

  template <class T>
  static HWY_INLINE void transpose(Ints first, Ints second, Ints& evens, Ints& odds) {
    const hn::Repartition<T, decltype(kI32)> parts;
    evens = hn::BitCast(kI32, hn::InterleaveEven(parts, hn::BitCast(parts, first), hn::BitCast(parts, second)));
    odds = hn::BitCast(kI32, hn::InterleaveOdd(parts, hn::BitCast(parts, first), hn::BitCast(parts, second)));
  }

  alignas(64) uint8_t coordinates_[4][kPoints];
};

}  // namespace ridge::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
