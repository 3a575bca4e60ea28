#pragma once

// Finds the fields of a planar tile (format/tile_layout.h), a row in each lane.

#include <algorithm>

#include "backend/cpu/kernels/unpacking.h"

HWY_BEFORE_NAMESPACE();
namespace ridge::cpu::HWY_NAMESPACE {

inline constexpr size_t kWordBytes = kTileRows * sizeof(uint32_t);  // one word of every row

HWY_INLINE Ints load_words(const std::byte* words, uint32_t row) {
  return hn::LoadU(kI32, reinterpret_cast<const int32_t*>(words) + row);
}

// From entries of four words a row.
HWY_INLINE void load_four_words(const std::byte* entries, uint32_t row, Ints* words) {
  hn::LoadInterleaved4(kI32, reinterpret_cast<const int32_t*>(entries) + 4 * row, words[0], words[1], words[2],
                       words[3]);
}

// The first or second f16 of each word.
HWY_INLINE Floats half_of(Ints words, uint32_t index) {
  const hn::RebindToUnsigned<decltype(kI32)> whole;
  const auto halves = hn::TruncateTo(hn::Rebind<uint16_t, decltype(kI32)>(),
                                     hn::ShiftRightSame(hn::BitCast(whole, words), static_cast<int>(16 * index)));
  return hn::PromoteTo(kF32, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(kI32)>(), halves));
}

// A tile that is being read, and the one that will follow it.
struct PlanarSource {
  const std::byte* tile;
  const std::byte* next;
  uint32_t runs;
  const uint32_t* table;
};

// The header of the unit that is being read, with a byte for each multiple.
struct alignas(64) UnitHeader {
  int32_t multiples[4][kTileRows];
  float factors[2][kTileRows];
};

// Reads a tile's runs in order.
template <Packing kPacking>
class PlanarTile {
 public:
  class Fields {
   public:
    HWY_INLINE Fields(const PlanarTile& tile, uint32_t run, uint32_t row) : tile_(tile), run_(run), row_(row) {
      RIDGE_UNROLL
      for (uint32_t i = 0; i < kWideWords; i += 4)
        load_four_words(tile.source_.tile + (run * kWideWords + i) * kWordBytes, row, words_ + i);
      RIDGE_UNROLL
      for (uint32_t i = 0; i < kHighWords; ++i)
        words_[kWideWords + i] = load_words(tile.at(tile.planes_.high) + (run * kHighWords + i) * kWordBytes, row);
    }

    HWY_INLINE Ints word(uint32_t index) const { return words_[index]; }

    template <class Byte>
    HWY_INLINE Ints extra_byte(uint32_t index) const {
      if constexpr (!has_header(kPacking)) return field(extra_bits(), 8 * index, 8);
      const uint32_t run = run_ % kUnitRuns;
      const uint32_t byte = kPacking.has_minimum ? index * kUnitRuns + run : 2 * run + index;
      const Ints bytes = hn::Load(kI32, tile_.header_.multiples[byte / 4] + row_);
      return hn::ShiftRight<24>(hn::ShiftLeftSame(bytes, static_cast<int>(24 - byte % 4 * 8)));
    }

    // With other bits above them.
    HWY_INLINE Ints extra_bits() const {
      const hn::RebindToUnsigned<decltype(kI32)> whole;
      const std::byte* words = tile_.at(tile_.planes_.extras) + run_ * kExtraBits / 32 * kWordBytes;
      const auto start = static_cast<int>(run_ * kExtraBits % 32);
      const Ints low = hn::BitCast(kI32, hn::ShiftRightSame(hn::BitCast(whole, load_words(words, row_)), start));
      if (std::has_single_bit(kExtraBits) || start + kExtraBits <= 32) return low;
      return hn::Or(low, hn::ShiftLeftSame(load_words(words + kWordBytes, row_), 32 - start));
    }

    HWY_INLINE Floats factor(uint32_t index) const {
      if constexpr (has_header(kPacking) && kPacking.has_minimum)
        return hn::Load(kF32, tile_.header_.factors[index] + row_);
      const std::byte* set = tile_.at(tile_.planes_.factors) + run_ / kPacking.factor_runs * kSetBytes;
      if constexpr (kPacking.factor_size == 4) return hn::BitCast(kF32, load_words(set + index * kWordBytes, row_));
      return kPacking.has_minimum ? half_of(load_words(set, row_), index) : load_halves(kF32, set + 2 * row_);
    }

   private:
    const PlanarTile& tile_;
    uint32_t run_;
    uint32_t row_;
    Ints words_[kPacking.words];
  };

  HWY_INLINE PlanarTile(const PlanarSource& source, UnitHeader& header)
      : source_(source), planes_(kPacking, source.runs), header_(header) {}

  // Comes before the run's rows.
  HWY_INLINE void begin(uint32_t run) const {
    fetch_ahead(run);
    if constexpr (has_header(kPacking)) {
      if (run % kUnitRuns == 0) read_header(run / kUnitRuns);
    }
  }

  HWY_INLINE PackedRows<kPacking, Fields> rows(uint32_t run, uint32_t row) const {
    return {Fields(*this, run, row), source_.table};
  }

 private:
  static constexpr uint32_t kWideWords = kPacking.words / 4 * 4;
  static constexpr uint32_t kHighWords = kPacking.words % 4;
  static constexpr uint32_t kExtraBits = kPacking.stored_extra_bits();
  static constexpr size_t kSetBytes = kTileRows * kPacking.factor_bytes();

  HWY_INLINE const std::byte* at(size_t plane) const { return source_.tile + plane; }

  HWY_INLINE void fetch_ahead(uint32_t run) const {
    constexpr uint32_t kRunsAhead = 2 * kUnitRuns;
    run += std::min(kRunsAhead, source_.runs);
    const std::byte* tile = run < source_.runs ? source_.tile : source_.next;
    if (run >= source_.runs) run -= source_.runs;
    fetch(tile, run, kWideWords * kWordBytes);
    fetch(tile + planes_.high, run, kHighWords * kWordBytes);
    fetch(tile + planes_.extras, run, kExtraBits * kTileRows / 8);
    if constexpr (!has_header(kPacking) || !kPacking.has_minimum)
      fetch(tile + planes_.factors, run, kSetBytes / kPacking.factor_runs);
  }

  static HWY_INLINE void fetch(const std::byte* plane, uint32_t run, size_t run_bytes) {
    prefetch(plane + run * run_bytes, run_bytes);
  }

  HWY_INLINE void read_header(uint32_t unit) const {
    for (uint32_t row = 0; row < kTileRows; row += kLanes) {
      Ints words[4];
      load_four_words(at(planes_.extras) + unit * 4 * kWordBytes, row, words);
      RIDGE_UNROLL
      for (uint32_t i = 0; i < 2; ++i) {
        Ints early = words[2 * i];
        Ints late = words[2 * i + 1];
        if constexpr (kPacking.has_minimum) {
          hn::Store(half_of(words[0], i), kF32, header_.factors[i] + row);
          early = hn::And(words[1 + i], each_byte(0x3F));
          late = hn::Or(moved(words[3], 4 * i, 0, 0x0F * kEachByte), moved(words[1 + i], 6, 4, 0x30 * kEachByte));
        }
        hn::Store(early, kI32, header_.multiples[2 * i] + row);
        hn::Store(late, kI32, header_.multiples[2 * i + 1] + row);
      }
    }
  }

  PlanarSource source_;
  TilePlanes planes_;
  UnitHeader& header_;
};

}  // namespace ridge::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
