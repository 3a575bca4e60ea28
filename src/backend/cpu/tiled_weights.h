#pragma once

// The repacked matrices of a plan's projections. One that several ops use, as a drafter does the model's output, is
// held once.

#include <cstddef>
#include <map>
#include <tuple>

#include "backend/cpu/tiled_matrix.h"
#include "format/matrix_views.h"
#include "graph/plan.h"

namespace ridge::cpu {

class TiledWeights {
 public:
  // `memory` holds bytes(plan) zeros, and must outlive the matrices.
  TiledWeights(std::byte* memory, ThreadPool& pool) : unused_(memory), pool_(pool) {}

  static size_t bytes(const Plan& plan);

  TiledMatrix repacked(const Matrix& matrix);

 private:
  using Key = std::tuple<const void*, WeightType, uint32_t, uint32_t>;
  static Key key_of(const Matrix& matrix) { return {origin_of(matrix), matrix.type, matrix.rows, matrix.columns}; }

  std::byte* unused_;
  ThreadPool& pool_;
  std::map<Key, TiledMatrix> matrices_;
};

}  // namespace ridge::cpu
