#include "format/tile_layout.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "format/matrix_views.h"

namespace ridge {
namespace {

// One row's entries of a plane, written in order.
template <size_t kBytes>
class Column {
 public:
  Column(std::byte* plane, uint32_t slot) : next_(plane + slot * kBytes) {}

  void append(const void* entry, size_t bytes = kBytes) {
    std::memcpy(next_, entry, bytes);
    next_ += kTileRows * kBytes;
  }

 private:
  std::byte* next_;
};

// The same for fields of any width.
class BitColumn {
 public:
  BitColumn(std::byte* plane, uint32_t slot) : words_(plane, slot) {}

  void append(uint32_t value, uint32_t bits) {
    waiting_ |= uint64_t{value} << count_;
    count_ += bits;
    if (count_ < 32) return;
    words_.append(&waiting_);
    waiting_ >>= 32;
    count_ -= 32;
  }

  void finish() {
    if (count_ > 0) words_.append(&waiting_);
  }

 private:
  Column<4> words_;
  uint64_t waiting_ = 0;
  uint32_t count_ = 0;
};

std::array<uint32_t, 4> header_of(const Packing& packing, const PackedUnit& unit) {
  std::array<uint32_t, 4> header{};
  if (!packing.has_minimum) {
    for (size_t i = 0; i < 4; ++i) header[i] = unit.extras[2 * i] | unit.extras[2 * i + 1] << 16;
    return header;
  }
  std::memcpy(header.data(), unit.factors.data(), 4);
  for (uint32_t i = 0; i < 4; ++i) {
    const uint32_t late = unit.extras[i + 4];
    const uint32_t early = unit.extras[i] | (late & 0x3030) << 2;
    header[1] |= (early & 255) << 8 * i;
    header[2] |= early >> 8 << 8 * i;
    header[3] |= ((late & 15) | (late >> 4 & 0xF0)) << 8 * i;
  }
  return header;
}

void pack_floats(const Matrix& matrix, uint32_t row, uint32_t slot, std::byte* tile) {
  Column<16> codes(tile, slot);
  const std::byte* source = matrix.row(row);
  const size_t bytes = matrix.row_bytes();
  for (size_t at = 0; at + 16 <= bytes; at += 16) codes.append(source + at);
  if (bytes % 16 != 0) codes.append(source + bytes / 16 * 16, bytes % 16);
}

template <uint32_t kWords>
void pack_codes(const Matrix& matrix, uint32_t row, uint32_t slot, std::byte* tile) {
  const Packing packing = packing_of(matrix.type);
  const Packer pack = packer_of(matrix.type);
  const TilePlanes planes(packing, matrix.columns / kRunWeights);
  const uint32_t extra_bits = has_header(packing) ? 0 : packing.stored_extra_bits();
  Column<16> codes(tile, slot);
  Column<4> high(tile + planes.high, slot);
  Column<16> headers(tile + planes.extras, slot);
  BitColumn extras(tile + planes.extras, slot);
  Column<2> scales(tile + planes.factors, slot);
  Column<4> factors(tile + planes.factors, slot);

  const size_t unit_bytes = Matrix{matrix.type, 1, kUnitWeights}.bytes();
  const std::byte* source = matrix.row(row);
  PackedUnit unit{};
  for (uint32_t column = 0; column < matrix.columns; column += kUnitWeights, source += unit_bytes) {
    const uint32_t blocks = std::min(matrix.columns - column, kUnitWeights) / kRunWeights;
    pack(source, blocks, unit);
    for (uint32_t block = 0; block < blocks; ++block) {
      for (uint32_t word = 0; word + 4 <= kWords; word += 4) codes.append(&unit.words[block][word]);
      for (uint32_t word = kWords / 4 * 4; word < kWords; ++word) high.append(&unit.words[block][word]);
      if (extra_bits > 0) extras.append(unit.extras[block], extra_bits);
    }
    if (has_header(packing)) headers.append(header_of(packing, unit).data());
    const uint32_t factor_bytes = blocks / packing.factor_runs * planes.factor_bytes;
    if (planes.factor_bytes == 2) {
      for (uint32_t at = 0; at < factor_bytes; at += 2) scales.append(&unit.factors[at]);
    } else {
      for (uint32_t at = 0; at < factor_bytes; at += 4) factors.append(&unit.factors[at]);
    }
  }
  extras.finish();
}

}  // namespace

uint64_t tile_bytes(WeightType type, uint32_t columns) {
  if (is_float(type)) return uint64_t{kTileRows} * round_up(columns, kRunWeights) * info(type).block_bytes;
  return TilePlanes(packing_of(type), columns / kRunWeights).end;
}

void pack_tile(std::span<const Matrix> matrices, uint32_t tile, std::byte* target) {
  // By the words of a block, of which floats have none.
  static constexpr std::array kWays{pack_floats,   pack_codes<1>, pack_codes<2>, pack_codes<3>, pack_codes<4>,
                                    pack_codes<5>, pack_codes<6>, pack_codes<7>, pack_codes<8>};
  const auto pack_row = kWays.at(packing_of(matrices[0].type).words);
  const uint32_t share = kTileRows / matrices.size();
  std::fill_n(target, tile_bytes(matrices[0].type, matrices[0].columns), std::byte{0});
  for (uint32_t i = 0; i < matrices.size(); ++i) {
    const Matrix part = rows_of(matrices[i], tile * share, std::min(share, matrices[i].rows - tile * share));
    for (uint32_t row = 0; row < part.rows; ++row) pack_row(part, row, i * share + row, target);
  }
}

}  // namespace ridge
