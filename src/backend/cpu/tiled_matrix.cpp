#include "backend/cpu/tiled_matrix.h"

#include <algorithm>
#include <cstring>

#include "backend/cpu/tile_layout.h"
#include "base/arithmetic.h"
#include "format/matrix_views.h"

namespace ridge::cpu {
namespace {

template <size_t kBytes>
void store(std::byte* array, uint32_t row, const void* entry) {
  std::memcpy(array + row * kBytes, entry, kBytes);
}

template <size_t kBytes>
void repack_floats(const Matrix& matrix, std::byte* tile) {
  const size_t row_bytes = matrix.row_bytes();
  const std::byte* source = matrix.data;
  for (uint32_t column = 0; column < matrix.columns; ++column, source += kBytes, tile += kTileRows * kBytes) {
    for (uint32_t row = 0; row < matrix.rows; ++row) store<kBytes>(tile, row, source + row * row_bytes);
  }
}

// Returns the end of the stretches that it wrote to.
template <uint32_t kWords>
std::byte* store_unit(const StretchLayout layout, const PackedUnit& unit, uint32_t runs, std::byte* stretch,
                      uint32_t row) {
  const Packing& packing = layout.packing;
  const std::byte* factor = unit.factors.data();
  for (uint32_t first = 0; first < runs; first += layout.runs(), stretch += layout.bytes()) {
    for (uint32_t i = 0; i < packing.factors(); ++i, factor += packing.factor_size) {
      if (packing.factor_size == 2) store<2>(stretch + layout.factor(i), row, factor);
      if (packing.factor_size == 4) store<4>(stretch + layout.factor(i), row, factor);
    }
    std::byte* extra_byte = stretch + layout.extra_byte(0);
    std::byte* word = stretch + layout.word(0, 0);
    uint32_t waiting = 0;
    uint32_t waiting_bits = 0;
    for (uint32_t run = first; run < first + layout.runs(); ++run) {
      waiting |= unit.extras[run] << waiting_bits;
      for (waiting_bits += packing.stored_extra_bits(); waiting_bits >= 8; waiting_bits -= 8, waiting >>= 8) {
        extra_byte[row] = static_cast<std::byte>(waiting);
        extra_byte += kTileRows;
      }
      for (uint32_t i = 0; i < kWords; ++i, word += kTileRows * 4) store<4>(word, row, &unit.words[run][i]);
    }
  }
  return stretch;
}

template <uint32_t kWords>
void repack_codes(const Matrix& matrix, std::byte* tile) {
  const StretchLayout layout{packing_of(matrix.type)};
  const Packer pack = packer_of(matrix.type);
  const size_t row_bytes = matrix.row_bytes();
  const size_t unit_bytes = Matrix{matrix.type, 1, kUnitWeights}.bytes();
  const std::byte* source = matrix.data;
  PackedUnit unit{};
  for (uint32_t column = 0; column < matrix.columns; column += kUnitWeights, source += unit_bytes) {
    const uint32_t runs = std::min(matrix.columns - column, kUnitWeights) / kRunColumns;
    std::byte* start = tile;
    for (uint32_t row = 0; row < matrix.rows; ++row) {
      pack(source + row * row_bytes, runs, unit);
      tile = store_unit<kWords>(layout, unit, runs, start, row);
    }
  }
}

void repack_tile(const Matrix& matrix, uint32_t first_row, std::byte* tile) {
  static constexpr std::array kByWords{repack_codes<1>, repack_codes<2>, repack_codes<3>, repack_codes<4>,
                                       repack_codes<5>, repack_codes<6>, repack_codes<7>, repack_codes<8>};
  const auto repack = !is_float(matrix.type)           ? kByWords.at(packing_of(matrix.type).words - 1)
                      : matrix.type == WeightType::F32 ? repack_floats<4>
                                                       : repack_floats<2>;
  repack(rows_of(matrix, first_row, std::min(kTileRows, matrix.rows - first_row)), tile);
}

size_t tile_bytes(const Matrix& matrix) {
  if (is_float(matrix.type)) {
    return size_t{round_up(matrix.columns, kRunColumns)} * kTileRows * info(matrix.type).block_bytes;
  }
  const StretchLayout layout{packing_of(matrix.type)};
  return round_up(matrix.columns / kRunColumns / layout.runs() * layout.bytes(), 64);
}

}  // namespace

TiledMatrix::TiledMatrix(const Matrix& matrix, std::byte* memory, ThreadPool& pool)
    : type_(matrix.type), tiles_(ceil_div(matrix.rows, kTileRows)), tile_bytes_(tile_bytes(matrix)), data_(memory) {
  pool.for_each(tiles_, [&](size_t tile, unsigned /*thread*/) {
    repack_tile(matrix, tile * kTileRows, memory + tile * tile_bytes_);
  });
}

size_t TiledMatrix::bytes(const Matrix& matrix) { return ceil_div(matrix.rows, kTileRows) * tile_bytes(matrix); }

}  // namespace ridge::cpu
