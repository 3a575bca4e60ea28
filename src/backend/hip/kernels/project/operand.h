#pragma once

// The layout of rounded tokens and of expanded weights: [tile of 32 rows][run of 64 bytes][row][4 words], with rows
// padded to 128 bytes. A workgroup copies whole runs with consecutive reads.

#include "backend/hip/kernels/common/prelude.h"

namespace ridge::hip {

inline constexpr uint kRunWords = 4;

DEVICE uint padded_words(uint row_bytes) { return ceil_div(row_bytes, 128) * 8; }

DEVICE uint operand_word(uint row, uint word, uint row_words) {
  return row / 32 * 32 * row_words + (word / kRunWords * 32 + row % 32) * kRunWords + word % kRunWords;
}

// Where an operand with a scale for each block keeps that scale, and the block's sum.
DEVICE uint operand_terms(uint row, uint block, uint row_blocks) {
  return (row / 32 * row_blocks + block) * 32 + row % 32;
}

}  // namespace ridge::hip
