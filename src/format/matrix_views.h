// Makes matrices from other matrices or from plain values.

#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "format/matrix.h"

namespace ridge {

// The result has `data`: a view if the matrix has too, and otherwise a copy.
inline Matrix rows_of(Matrix matrix, uint32_t first, uint32_t rows) {
  matrix.rows = rows;
  if (!matrix.gatherer) {
    matrix.data = matrix.row(first);
    return matrix;
  }
  const auto copy = std::make_shared<std::vector<std::byte>>(matrix.bytes());
  (*std::exchange(matrix.gatherer, nullptr))(first, rows, copy->data());
  matrix.data = copy->data();
  matrix.owner = copy;
  return matrix;
}

// The same for all views that start at one weight.
inline const void* origin_of(const Matrix& matrix) {
  return matrix.gatherer ? static_cast<const void*>(matrix.gatherer.get()) : matrix.data;
}

// A matrix that owns its values.
inline Matrix float_matrix(std::vector<float> values, uint32_t columns) {
  const auto owner = std::make_shared<const std::vector<float>>(std::move(values));
  return {WeightType::F32, static_cast<uint32_t>(owner->size() / columns), columns,
          reinterpret_cast<const std::byte*>(owner->data()), owner};
}

}  // namespace ridge
