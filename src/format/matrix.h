// Views of matrices, and the sizes of their types.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "format/weight_type.h"

namespace ridge {

struct WeightTypeInfo {
  WeightType type;
  std::string_view name;
  uint32_t block_weights;
  uint32_t block_bytes;
  bool rotated = false;  // a block holds its weights after rotate() of rotation.h

  bool in_gguf() const { return static_cast<uint32_t>(type) < kHfqTypeBase; }
};

std::span<const WeightTypeInfo> weight_types();
const WeightTypeInfo& info(WeightType type);

// Writes `count` rows, one after another, as Matrix::data would hold them.
using RowGatherer = std::function<void(uint32_t first, uint32_t count, std::byte* target)>;

// A view of `rows` rows of `columns` weights, each row a run of blocks as a file lays them out. `data` may be
// unaligned.
struct Matrix {
  WeightType type = WeightType::F32;
  uint32_t rows = 0;
  uint32_t columns = 0;
  const std::byte* data = nullptr;
  std::shared_ptr<const void> owner;  // keeps `data` alive

  // Activation-aware (AWQ) scales, one per column, or null. The stored matrix was multiplied by these and then, for a
  // rotated type, rotated. So a product first divides its inputs by the scales, and then rotates them.
  std::shared_ptr<const std::vector<float>> input_scales;

  // Takes the place of `data` if the file has the weights in another order (scattered.h). rows_of() then reads them.
  std::shared_ptr<const RowGatherer> gatherer;

  size_t row_bytes() const { return size_t{columns} / info(type).block_weights * info(type).block_bytes; }
  size_t bytes() const { return rows * row_bytes(); }
  const std::byte* row(uint32_t index) const { return data + index * row_bytes(); }
};

// Whether both want their inputs scaled and rotated in the same way.
bool take_same_inputs(const Matrix& a, const Matrix& b);

}  // namespace ridge
