#pragma once

// Looks up a grid of 256 quads by permuting bytes, which with vectors of 64 is quicker than gathering.

#include <algorithm>

#include "backend/cpu/kernels/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace ridge::cpu::HWY_NAMESPACE {

// The grid's coordinates take at most eight values, so a point is four nibbles, with a bit to spare in each for a sign.
class ByteGrid {
 public:
  ByteGrid(const uint32_t* points, uint32_t centre) {
    uint32_t known = 0;
    for (uint32_t i = 0; i < 4 * kPoints; ++i) {
      const auto code = static_cast<uint8_t>(points[i / 4] >> i % 4 * 8);
      const uint32_t level = std::find(levels_, levels_ + known, code) - levels_;
      known = std::max(known, level + 1);
      levels_[level] = code;
      levels_[level + kNegative] = 2 * centre - code;
      nibbles_[i % 4 / 2][i / 4] |= level << i % 2 * 4;
    }
  }

  // The points that the bytes of each lane choose, in 16 bits each: bytes 0 and 2 in one vector, 1 and 3 in the other.
  HWY_INLINE void look_up(Ints indices, Ints* points) const {
    const Bytes first = half(0, hn::BitCast(kU8, indices));
    const Bytes second = half(1, hn::BitCast(kU8, indices));
    points[0] = hn::BitCast(kI32, hn::InterleaveEven(kU8, first, second));
    points[1] = hn::BitCast(kI32, hn::InterleaveOdd(kU8, first, second));
  }

  // The codes of the point of byte `number`, whose signs are in bit 3 of each byte of `signs`.
  HWY_INLINE Ints codes(const Ints* points, uint32_t number, Ints signs) const {
    const hn::Repartition<uint64_t, decltype(kI32)> pairs;
    const auto starts = hn::Set(pairs, 0x2C2824200C080400 + number / 2 * 0x1010101010101010);
    const auto levels = hn::MultiRotateRight(hn::BitCast(pairs, points[number % 2]), hn::BitCast(kU8, starts));
    const Bytes places =
        hn::BitwiseIfThenElse(hn::Set(kU8, kNegative), hn::BitCast(kU8, signs), hn::BitCast(kU8, levels));
    return hn::BitCast(kI32, hn::TableLookupBytes(hn::LoadDup128(kU8, levels_), places));
  }

 private:
  using Bytes = hn::Vec<decltype(kU8)>;

  static constexpr uint32_t kPoints = 256;
  static constexpr uint8_t kNegative = 8;

  HWY_INLINE Bytes half(uint32_t number, Bytes bytes) const {
    const auto places = hn::IndicesFromVec(kU8, hn::And(bytes, hn::Set(kU8, 127)));
    const uint8_t* table = nibbles_[number];
    const auto low = hn::TwoTablesLookupLanes(kU8, hn::Load(kU8, table), hn::Load(kU8, table + 64), places);
    const auto high = hn::TwoTablesLookupLanes(kU8, hn::Load(kU8, table + 128), hn::Load(kU8, table + 192), places);
    return hn::IfThenElse(hn::TestBit(bytes, hn::Set(kU8, 128)), high, low);
  }

  alignas(64) uint8_t nibbles_[2][kPoints] = {};
  alignas(16) uint8_t levels_[2 * kNegative] = {};
};

}  // namespace ridge::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
