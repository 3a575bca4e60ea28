#include "format/scattered.h"

#include <cstring>
#include <memory>
#include <utility>

#include "format/matrix_views.h"

namespace ridge {
namespace {

Matrix scattered(WeightType type, uint32_t rows, uint32_t columns, RowGatherer gather) {
  return {.type = type, .rows = rows, .columns = columns, .gatherer = std::make_shared<RowGatherer>(std::move(gather))};
}

template <size_t kBytes>
void transpose(const Matrix& matrix, Lines columns, std::byte* target) {
  const size_t row_bytes = matrix.row_bytes();
  const std::byte* source = matrix.data + columns.first * kBytes;
  for (size_t row = 0; row < matrix.rows; ++row, source += row_bytes) {
    for (size_t i = 0; i < columns.count; ++i)
      std::memcpy(target + (i * matrix.rows + row) * kBytes, source + i * columns.step * kBytes, kBytes);
  }
}

// Gives each of eight nibbles a byte.
uint64_t spread_nibbles(const std::byte* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, 4);
  word = (word | word << 16) & 0x0000FFFF0000FFFF;
  word = (word | word << 8) & 0x00FF00FF00FF00FF;
  return (word | word << 4) & 0x0F0F0F0F0F0F0F0F;
}

// A GGUF's block is the exponent, and then weights i and i + 16 in byte i.
void write_blocks(const std::byte* codes, const std::byte* exponents, size_t blocks, std::byte* target) {
  for (size_t block = 0; block < blocks; ++block, codes += 16) {
    *target++ = exponents[block];
    for (size_t first = 0; first < 8; first += 4, target += 8) {
      const uint64_t pairs = spread_nibbles(codes + first) | spread_nibbles(codes + first + 8) << 4;
      std::memcpy(target, &pairs, sizeof pairs);
    }
  }
}

}  // namespace

Matrix columns_as_rows(const Matrix& matrix, Lines columns) {
  const auto copy = matrix.type == WeightType::F32 ? transpose<4> : transpose<2>;
  return scattered(matrix.type, columns.count, matrix.rows, [=](uint32_t first, uint32_t count, std::byte* target) {
    copy(matrix, {columns.first + uint64_t{first} * columns.step, columns.step, count}, target);
  });
}

Matrix picked_rows(const Matrix& matrix, std::vector<uint32_t> rows) {
  const auto height = static_cast<uint32_t>(rows.size());
  auto gather = [matrix, picks = std::move(rows)](uint32_t first, uint32_t count, std::byte* target) {
    for (uint32_t i = first; i < first + count; ++i, target += matrix.row_bytes())
      std::memcpy(target, rows_of(matrix, picks[i], 1).data, matrix.row_bytes());
  };
  Matrix picked = scattered(matrix.type, height, matrix.columns, std::move(gather));
  picked.input_scales = matrix.input_scales;
  return picked;
}

Matrix mxfp4_rows(const Tensor& codes, const Tensor& exponents, uint32_t columns, Lines rows) {
  const WeightTypeInfo& type = info(WeightType::MXFP4);
  const uint32_t blocks = columns / type.block_weights;
  const std::shared_ptr<const std::byte> all_codes(codes.owner, codes.data.data());
  const std::shared_ptr<const std::byte> all_exponents(exponents.owner, exponents.data.data());
  const auto gather = [=](uint32_t first, uint32_t count, std::byte* target) {
    for (uint64_t row = first; row < first + count; ++row, target += size_t{blocks} * type.block_bytes) {
      const uint64_t block = (rows.first + row * rows.step) * blocks;
      write_blocks(all_codes.get() + block * 16, all_exponents.get() + block, blocks, target);
    }
  };
  return scattered(type.type, rows.count, columns, gather);
}

}  // namespace ridge
