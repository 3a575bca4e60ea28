#pragma once

// Weights in the layout that the CPU's kernels read.

#include <cstddef>
#include <cstdint>

#include "base/thread_pool.h"
#include "format/matrix.h"

namespace ridge::cpu {

// A matrix repacked without loss as tile_layout.h describes. Rows of zeros fill up the last tile.
class TiledMatrix {
 public:
  // `memory` holds bytes(matrix) zeros, and must outlive this view of it.
  TiledMatrix(const Matrix& matrix, std::byte* memory, ThreadPool& pool);

  // A multiple of 64.
  static size_t bytes(const Matrix& matrix);

  WeightType type() const { return type_; }
  uint32_t tiles() const { return tiles_; }
  const std::byte* tile(uint32_t index) const { return data_ + index * tile_bytes_; }

 private:
  WeightType type_;
  uint32_t tiles_;
  size_t tile_bytes_;
  const std::byte* data_;
};

}  // namespace ridge::cpu
