#pragma once

// Reads a run of a quantised tile, a row in each lane. format/packing.h says what the bits mean. Here all codes come
// out unsigned, as the products need them, and weight = scale * code - offset.

#include <bit>

#include "backend/cpu/kernels/byte_grid.h"
#include "backend/cpu/kernels/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace ridge::cpu::HWY_NAMESPACE {

inline constexpr size_t kPrefetchDistance = 4096;

HWY_INLINE Ints each_lane(uint32_t word) { return hn::Set(kI32, static_cast<int32_t>(word)); }
HWY_INLINE Ints each_byte(uint32_t byte) { return each_lane(byte * kEachByte); }

// Moves bit `from` to `to`, and keeps the bits of `mask`, none of which may come from beyond the top.
HWY_INLINE Ints moved(Ints word, uint32_t from, uint32_t to, uint32_t mask) {
  const int distance = static_cast<int>(to - from);
  return hn::And(distance >= 0 ? hn::ShiftLeftSame(word, distance) : hn::ShiftRightSame(word, -distance),
                 each_lane(mask));
}

HWY_INLINE Ints field(Ints word, uint32_t first, uint32_t count, uint32_t to = 0) {
  return moved(word, first, to, ((1U << count) - 1) << to);
}

template <class Byte>
HWY_INLINE Ints load_bytes(const std::byte* bytes) {
  return hn::PromoteTo(kI32, hn::LoadU(hn::Rebind<Byte, decltype(kI32)>(), reinterpret_cast<const Byte*>(bytes)));
}

// Where the fields of one run of some rows lie in a stretch.
template <Packing kPacking>
struct StretchFields {
  static constexpr StretchLayout kLayout{kPacking};
  static constexpr uint32_t kExtraBits = kPacking.stored_extra_bits();

  const std::byte* stretch;
  uint32_t run;
  uint32_t row;

  HWY_INLINE Ints word(uint32_t index) const {
    return hn::LoadU(kI32, reinterpret_cast<const int32_t*>(stretch + kLayout.word(run, index)) + row);
  }

  template <class Byte>
  HWY_INLINE Ints extra_byte(uint32_t index) const {
    return load_bytes<Byte>(stretch + kLayout.extra_byte(run * kExtraBits / 8 + index) + row);
  }

  // With other bits above them. The bytes that it reads past the last lie among the words.
  HWY_INLINE Ints extra_bits() const {
    constexpr uint32_t kLatestStart = kExtraBits % 8 == 0 ? 0 : 8 - (kExtraBits & -kExtraBits);
    Ints bits = hn::Zero(kI32);
    RIDGE_UNROLL
    for (uint32_t i = 0; i * 8 < kLatestStart + kExtraBits; ++i)
      bits = hn::Or(bits, hn::ShiftLeftSame(extra_byte<uint8_t>(i), static_cast<int>(8 * i)));
    return hn::ShiftRightSame(bits, static_cast<int>(run * kExtraBits % 8));
  }

  HWY_INLINE Floats factor(uint32_t index) const {
    const std::byte* factors = stretch + kLayout.factor(index) + row * kPacking.factor_size;
    if constexpr (kPacking.factor_size == 4) return hn::LoadU(kF32, reinterpret_cast<const float*>(factors));
    return load_halves(kF32, factors);
  }
};

template <Packing kPacking, class Fields = StretchFields<kPacking>>
class PackedRows {
 public:
  HWY_INLINE PackedRows(const Fields& fields, const uint32_t* table)
      : fields_(fields), table_(reinterpret_cast<const int32_t*>(table)) {
    if constexpr (kPacking.stored_extra_bits() > 0 && !kByteMultiples) extra_ = fields.extra_bits();
    if constexpr (kPacking.coding == Coding::Octets || kPacking.coding == Coding::Quads) load_signs();
    if constexpr (kPermutesBytes) {
      static const ByteGrid kGrid(table, kPacking.centre);
      grid_ = &kGrid;
      for (uint32_t i = 0; i < 2; ++i) kGrid.look_up(word(i), points_ + 2 * i);
    }
  }

  HWY_INLINE Ints codes(uint32_t quad) const {
    return kPacking.code_bits() == 8 ? hn::Xor(stored_codes(quad), each_byte(128)) : stored_codes(quad);
  }

  HWY_INLINE void load_factors(uint32_t group, Floats& scale, Floats& offset) const {
    scale = multiplied_factor(0, group);
    if constexpr (kPacking.has_minimum) {
      offset = multiplied_factor(1, kPacking.groups + group);
    } else {
      offset = hn::Mul(scale, splat(kPacking.code_bits() == 8 ? 128 : kPacking.centre));
    }
  }

 private:
  static constexpr bool kByteMultiples = kPacking.multiple_bits == 8 && kPacking.extra_code_bits() == 0;
  static constexpr bool kPermutesBytes = kLanes == 16 && kPacking.coding == Coding::Quads && kPacking.index_bits == 0;

  HWY_INLINE Ints word(uint32_t index) const { return fields_.word(index); }

  HWY_INLINE void load_signs() {
    signs_ = word(kPacking.words - 1);
    if constexpr (kPacking.even_signs) {
      Ints parities = hn::Xor(signs_, hn::ShiftLeft<16>(signs_));
      parities = hn::Xor(parities, hn::ShiftLeft<8>(parities));
      parities = hn::And(hn::Xor(parities, hn::ShiftLeft<1>(parities)), each_lane(0xAA000000));
      signs_ = hn::Xor(signs_, parities);
      parities = hn::Or(parities, hn::ShiftLeft<1>(parities));
      extra_ = hn::Or3(hn::ShiftLeft<4>(extra_), field(parities, 26, 2), field(parities, 30, 2, 2));
    }
  }

  HWY_INLINE Floats multiple(uint32_t index) const {
    constexpr uint32_t kBits = kPacking.multiple_bits;
    const uint32_t first = kPacking.extra_code_bits() + index * kBits;
    if constexpr (kByteMultiples) {
      return hn::ConvertTo(kF32, fields_.template extra_byte<int8_t>(index));
    } else if constexpr (kPacking.multiples == Multiples::Signed) {
      return hn::ConvertTo(kF32, hn::ShiftRight<32 - kBits>(field(extra_, first, kBits, 32 - kBits)));
    } else if constexpr (kPacking.multiples == Multiples::Odd) {
      constexpr float kStep = 1.0F / (1 << kPacking.halvings);
      return hn::MulAdd(hn::ConvertTo(kF32, field(extra_, first, kBits)), splat(2 * kStep), splat(kStep));
    } else {
      return hn::ConvertTo(kF32, field(extra_, first, kBits));
    }
  }

  HWY_INLINE Floats multiplied_factor(uint32_t factor, uint32_t index) const {
    if constexpr (kPacking.multiples == Multiples::Exponent) {
      return hn::Mul(hn::BitCast(kF32, hn::ShiftLeft<23>(fields_.template extra_byte<uint8_t>(0))), splat(0.5F));
    } else if constexpr (kPacking.multiple_bits == 0) {
      return fields_.factor(factor);
    } else {
      return hn::Mul(fields_.factor(factor), multiple(index));
    }
  }

  template <uint32_t kFirst = 0>
  HWY_INLINE Ints bits(uint32_t quad) const {
    constexpr uint32_t kBits = std::bit_floor(kPacking.words - kFirst);
    constexpr uint32_t kTo = kPacking.words == 1 ? 1 : kFirst;
    if constexpr (kBits == 8) return word(quad);
    const Ints piece =
        moved(word(kFirst + quad % kBits), quad / kBits * kBits, kTo, kEachByte * ((1U << kBits) - 1) << kTo);
    if constexpr (kFirst + kBits < kPacking.words) return hn::Or(piece, bits<kFirst + kBits>(quad));
    return piece;
  }

  HWY_INLINE Ints point(uint32_t number, uint32_t first_entry = 0) const {
    const Ints index = hn::Or(field(word(number / 4), number % 4 * 8, 8),
                              field(extra_, number * kPacking.index_bits, kPacking.index_bits, 8));
    return hn::GatherIndex(kI32, table_ + first_entry, index);
  }

  HWY_INLINE Ints with_signs(Ints magnitudes, uint32_t quad) const {
    const auto positive = hn::BitCast(kU8, magnitudes);
    const auto negative = hn::TestBit(hn::BitCast(kU8, signs_), hn::Set(kU8, 1U << quad));
    return hn::BitCast(kI32, hn::IfThenElse(negative, hn::Sub(hn::Set(kU8, 2 * kPacking.centre), positive), positive));
  }

  HWY_INLINE Ints trit_pair(uint32_t pair) const {
    constexpr uint16_t kPowers[] = {1, 3, 9, 27, 81};
    const hn::Repartition<uint16_t, decltype(kI32)> halves;
    const Ints source = pair < 10   ? moved(word(0), pair / 5 * 8, 0, 0x00FF00FF)
                        : pair < 15 ? hn::Or(field(extra_, 0, 8), field(extra_, 8, 8, 16))
                                    : hn::Or(field(extra_, 16, 2, 6), field(extra_, 18, 2, 22));
    const auto fractions = hn::Mul(hn::BitCast(halves, source), hn::Set(halves, kPowers[pair % 5] << 8));
    return hn::BitCast(kI32, hn::MulHigh(fractions, hn::Set(halves, 3)));
  }

  HWY_INLINE Ints stored_codes(uint32_t quad) const {
    if constexpr (kPacking.coding == Coding::Bits) {
      return bits(quad);
    } else if constexpr (kPacking.coding == Coding::Levels) {
      return hn::TableLookupBytes(hn::LoadDup128(kI32, table_ + 256), bits(quad));
    } else if constexpr (kPacking.coding == Coding::Octets) {
      return with_signs(point(quad / 2, quad % 2 * (256 << kPacking.index_bits)), quad);
    } else if constexpr (kPermutesBytes) {
      const int up = 3 - static_cast<int>(quad);
      return grid_->codes(points_ + quad / 4 * 2, quad % 4,
                          up >= 0 ? hn::ShiftLeftSame(signs_, up) : hn::ShiftRightSame(signs_, -up));
    } else if constexpr (kPacking.coding == Coding::Quads) {
      return with_signs(point(quad), quad);
    } else if constexpr (kPacking.coding == Coding::Ternary) {
      const auto lowered = hn::TestBit(extra_, each_lane(1U << (kPacking.groups == 1 ? 12 : 12 + quad / 2)));
      return hn::Add(moved(point(quad / 2), quad % 2 * 4, 3, 24 * kEachByte),
                     hn::IfThenElse(lowered, each_byte(7), each_byte(9)));
    } else {
      return hn::Or(trit_pair(2 * quad), hn::ShiftLeft<8>(trit_pair(2 * quad + 1)));
    }
  }

  Fields fields_;
  const int32_t* table_;
  Ints extra_ = hn::Zero(kI32);
  Ints signs_ = hn::Zero(kI32);
  const ByteGrid* grid_ = nullptr;
  Ints points_[kPermutesBytes ? 4 : 1];
};

// Of a type that needs no table.
template <Packing kPacking>
struct PackedRun {
  const std::byte* stretch;
  uint32_t run;

  HWY_INLINE PackedRows<kPacking> rows(uint32_t first) const { return {{stretch, run, first}, nullptr}; }
};

struct alignas(64) UnpackedRun {
  int32_t quads[8][kTileRows];
  float scales[2][kTileRows];
  float offsets[2][kTileRows];

  struct Rows {
    const UnpackedRun& run;
    uint32_t first;

    HWY_INLINE Ints codes(uint32_t quad) const { return hn::Load(kI32, run.quads[quad] + first); }
    HWY_INLINE void load_factors(uint32_t group, Floats& scale, Floats& offset) const {
      scale = hn::Load(kF32, run.scales[group] + first);
      offset = hn::Load(kF32, run.offsets[group] + first);
    }
  };

  HWY_INLINE Rows rows(uint32_t first) const { return {*this, first}; }
};

template <Packing kPacking, class Fields>
HWY_INLINE void store_rows(const PackedRows<kPacking, Fields>& rows, uint32_t row, UnpackedRun& unpacked) {
  // All are read before any is stored, or a store would keep the compiler from sharing reads between quads.
  Ints quads[8];
  RIDGE_UNROLL
  for (uint32_t quad = 0; quad < 8; ++quad) quads[quad] = rows.codes(quad);
  RIDGE_UNROLL
  for (uint32_t quad = 0; quad < 8; ++quad) hn::Store(quads[quad], kI32, unpacked.quads[quad] + row);
  RIDGE_UNROLL
  for (uint32_t group = 0; group < kPacking.groups; ++group) {
    Floats scale;
    Floats offset;
    rows.load_factors(group, scale, offset);
    hn::Store(scale, kF32, unpacked.scales[group] + row);
    hn::Store(offset, kF32, unpacked.offsets[group] + row);
  }
}

using Unpacker = void (*)(const std::byte* tile, uint32_t run, const uint32_t* table, UnpackedRun& unpacked);

template <Packing kPacking>
void unpack_run(const std::byte* tile, uint32_t run, const uint32_t* table, UnpackedRun& unpacked) {
  constexpr StretchLayout kLayout{kPacking};
  constexpr size_t kRunBytes = kLayout.bytes() / kLayout.runs();
  prefetch(tile + run * kRunBytes + kPrefetchDistance, kRunBytes);
  for (uint32_t row = 0; row < kTileRows; row += kLanes) {
    const std::byte* stretch = tile + run / kLayout.runs() * kLayout.bytes();
    store_rows(PackedRows<kPacking>({stretch, run % kLayout.runs(), row}, table), row, unpacked);
  }
}

}  // namespace ridge::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
