#version 460
// Multiplies many tokens by many rows of weights, in three parts:
//
//   loader      ROTATED: copies int8 weights that have one scale a row. BLOCKWISE: widens the bank's weights to int8
//               with a scale and an offset for each block, for dot products. Otherwise: decodes them to f16.
//   multiplier  MATRIX: matrix instructions. Otherwise: packed dot products or plain arithmetic.
//   epilogue    applies the rows' and the tokens' scales, once, and finishes.
//
// A workgroup computes TILE_TOKENS x TILE_ROWS results, STEP words of each row at a time. The next step's words travel
// to registers while this step's are multiplied.

#extension GL_EXT_integer_dot_product : require
#if ROTATED || BLOCKWISE
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#endif
#if GROUPED
#include "params/ExpertTiles.glsl"
#else
#include "params/Tiles.glsl"
#endif
#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "project/tile_inputs.glsl"

#if ROTATED || BLOCKWISE
#define Value int8_t
const uint VALUE_BYTES = 1;
#else
#define Value float16_t
const uint VALUE_BYTES = 2;
#endif
#if ROTATED
#define Sum int
#else
#define Sum float
#endif
const uint ROW_WORDS = (COLUMNS * VALUE_BYTES + 127) / 128 * 8;
const uint BLOCK_WORDS = 2 * VALUE_BYTES;
const uint STEP_BLOCKS = STEP / BLOCK_WORDS;

// A stage is the tokens' rows, then the weights'. An odd pitch, or the swizzle, spreads a column over the banks.
const uint STAGE_ROWS = TILE_TOKENS + TILE_ROWS;
const uint PITCH = SWIZZLED ? STEP : STEP + 1;
const uint STAGED_WORDS = STAGE_ROWS * PITCH;

// An instruction that takes half a word of each row must be able to address halves.
const bool HALF_WORDS = DEPTH * VALUE_BYTES == 8;
const bool IN_HALVES = HALF_WORDS || SWIZZLED;
shared uvec4 staged[IN_HALVES ? 1 : STAGED_WORDS];
shared uvec2 staged_halves[IN_HALVES ? 2 * STAGED_WORDS : 1];

// Some drivers read shared memory half a word at a time, and then no pitch of whole words keeps 16 rows apart.
// Swizzled, neither the same half of 16 rows meet in a bank, nor the words that neighbouring threads stage. `first` is
// then a multiple of 16 rows.
uint half_index(uint first, uint row, uint word, uint second) {
  if (!SWIZZLED) return ((first + row) * PITCH + word) * 2 + second;
  uint swizzle = (row >> 1 & 1) | (row >> 2 & 2) | (row & 4) | (STEP > 4 ? row << 3 & 8 : 0);
  return first * PITCH * 2 + ((row * PITCH * 2 + swizzle) ^ (word / 4 * 8 + second * 4 + word % 4));
}

uvec4 staged_word(uint first, uint row, uint word) {
  if (!IN_HALVES) return staged[(first + row) * PITCH + word];
  return uvec4(staged_halves[half_index(first, row, word, 0)], staged_halves[half_index(first, row, word, 1)]);
}

#if BLOCKWISE
// Term 0 is a block's scale. Term 1 is its sum for a token, and its offset for a row of weights.
shared float staged_terms[STEP_BLOCKS * 2 * STAGE_ROWS];
uint term_index(uint row, uint block, uint term) { return (block * 2 + term) * STAGE_ROWS + row; }
#endif

#include "project/tiles_loader.glsl"
#if MATRIX
#include "project/tiles_matrix.glsl"
#else
#include "project/tiles_scalar.glsl"
#endif

void main() {
#if GROUPED
  if (!open_group()) return;
#else
  if (passes.count > 1 && gl_WorkGroupID.y % passes.count != passes.index) return;
#endif
  hide_exponents(bank);
  clear_sums();
  uint first_word = SPLIT ? gl_WorkGroupID.z * split_words : 0;
  uint end_word = SPLIT ? min(first_word + split_words, ROW_WORDS) : ROW_WORDS;
  fetch(first_word);
  load_code_tables();
  stage(first_word);
  barrier();
  [[dont_unroll]] for (uint word = first_word + STEP; word < end_word; word += STEP) {
    fetch(word);
    multiply();
    barrier();
    stage(word);
    barrier();
  }
  multiply();
  finish();
}
