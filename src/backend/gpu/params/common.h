#pragma once

// The parts that kernels of several families have in their interfaces.

#include "backend/gpu/params/fields.h"

namespace ridge::gpu::params {

// Part of an activation buffer, in floats.
struct View {
  uint32_t offset;
  uint32_t stride;
};

// Where the tiles of a bank of weights lie in its buffer.
struct Bank {
  uint32_t first_tile[4];  // of each segment
  uint32_t first_word[4];
  uint32_t tiles;
  uint32_t tiles_before;  // in the matrix's earlier banks
};

inline constexpr uint32_t kNoType = 255;

struct BankConstants {
  uint32_t columns;
  // The weight type of each segment, as shader_type() gives it, or kNoType.
  uint32_t type_0;
  uint32_t type_1;
  uint32_t type_2;
  uint32_t type_3;
};

// For kernels that keep matrices in registers. MatrixLayout explains the fields.
struct LayoutConstants {
  uint32_t partners;
  Flag partners_adjacent;
  Flag partners_repeat;
  Flag sums_follow_right;
  uint32_t sum_run;
  uint32_t left_pairs;
  uint32_t right_pairs;
  uint32_t sum_digits;
};

// Activations that are rounded for Direct lie in records of so many 16-byte words, each with 256 columns of 8 tokens.
inline constexpr uint32_t kRoundedRecordWords = 544;

// For a kernel that can also round its results for the product that reads them next.
struct Rounding {
  uint32_t units;          // of 256 columns in a row; 0 if there is no such product
  uint32_t together_bits;  // as in Direct
  Flag weighted;
};

struct RoundingBuffers {
  Out next_operand;
  In next_weights;
};

// A kernel with such an argument gives the same result when it is dispatched `count` times in turn, each doing a share
// of the work. That keeps submissions short.
struct Passes {
  uint32_t index;
  uint32_t count;
};

}  // namespace ridge::gpu::params
