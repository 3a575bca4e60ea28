#pragma once

// Views of matrices that a file does not keep as rows of blocks. No weight is copied until its row is read.

#include <cstdint>
#include <vector>

#include "format/checkpoint.h"

namespace ridge {

// The lines first, first + step, first + 2 step...
struct Lines {
  uint64_t first = 0;
  uint32_t step = 1;
  uint32_t count = 0;
};

// Its rows are those columns of a matrix of floats.
Matrix columns_as_rows(const Matrix& matrix, Lines columns);

// Its row i is the matrix's row rows[i].
Matrix picked_rows(const Matrix& matrix, std::vector<uint32_t> rows);

// Some rows of MXFP4 as safetensors hold it: `codes` has 16 bytes for each of `exponents`, with a block's weights in
// order from the lowest bits.
Matrix mxfp4_rows(const Tensor& codes, const Tensor& exponents, uint32_t columns, Lines rows);

}  // namespace ridge
