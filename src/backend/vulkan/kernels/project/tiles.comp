#version 460
// Multiplies many tokens by many rows of weights, in three parts:
//
//   loader      ROTATED: copies int8 weights that have one scale a row. BLOCKWISE: widens the bank's weights to int8
//               with a scale and an offset for each block. Otherwise: decodes them to f16.
//   multiplier  MATRIX: matrix instructions. Otherwise: packed dot products or plain arithmetic.
//   epilogue    applies the rows' and the tokens' scales, once, and finishes.
//
// A workgroup computes TILE_TOKENS x TILE_ROWS results, STEP words of each row at a time. The next step's words travel
// to registers while this step's are multiplied.

#extension GL_EXT_integer_dot_product : require
#if ROTATED || BLOCKWISE
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#endif
#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "project/epilogue.glsl"
#include "project/operand.glsl"

layout(constant_id = 8) const uint TILE_TOKENS = 128;
layout(constant_id = 9) const uint TILE_ROWS = 128;
layout(constant_id = 10) const uint PART_TOKENS = 64;  // of a subgroup if MATRIX, else of a thread
layout(constant_id = 11) const uint PART_ROWS = 64;
layout(constant_id = 12) const uint STEP = 4;
layout(constant_id = 13) const uint STAGES = 1;  // two save a barrier for each step
layout(constant_id = 14) const uint SIZE = 16;   // of a matrix instruction
layout(constant_id = 15) const uint DEPTH = 16;

layout(binding = 3) readonly buffer Tokens { uvec4 token_words[]; };
layout(binding = 4) readonly buffer TokenScales { float token_scales[]; };
#if ROTATED
layout(binding = 5) readonly buffer RowScales { float row_scales[]; };
#elif BLOCKWISE
layout(binding = 5) readonly buffer TokenTerms { vec2 token_terms[]; };
#endif
#if GROUPED
#define TABLES_BINDING 8
#else
#define TABLES_BINDING 6
#endif
#include "common/code_tables.glsl"

#if GROUPED
#include "experts/group.glsl"
#else
layout(push_constant) uniform Arguments {
  Bank bank;
  View result;
  uint tokens;
  uint first_tile;  // this dispatch's share of the bank; an int8 operand starts with it
  uint tiles;
};

// Tokens vary fastest between workgroups, so weights are read once.
uint first_token() { return gl_WorkGroupID.x * TILE_TOKENS; }
uint first_row() { return gl_WorkGroupID.y * TILE_ROWS; }

// Where the operand has the tile's tokens.
uint source_row(uint row) { return first_token() + row; }
uint source_slot(uint slot) { return first_token() + slot; }
#endif

#if ROTATED || BLOCKWISE
#define Value int8_t
#define Product int
const uint VALUE_BYTES = 1;
#else
#define Value float16_t
#define Product float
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

// A stage is the tokens' rows, then the weights'. The odd pitch spreads a column over the banks.
const uint STAGE_ROWS = TILE_TOKENS + TILE_ROWS;
const uint PITCH = STEP + 1;
const uint STAGED_WORDS = STAGES * STAGE_ROWS * PITCH;

// An instruction that takes half a word of each row must be able to address halves.
const bool HALF_WORDS = DEPTH * VALUE_BYTES == 8;
shared uvec4 staged[HALF_WORDS ? 1 : STAGED_WORDS];
shared uvec2 staged_halves[HALF_WORDS ? 2 * STAGED_WORDS : 1];

#if BLOCKWISE
// Term 0 is a block's scale. Term 1 is its sum for a token, and its offset for a row of weights.
shared float staged_terms[STEP_BLOCKS * 2 * STAGES * STAGE_ROWS];
uint term_index(uint row, uint block, uint term) { return (block * 2 + term) * STAGES * STAGE_ROWS + row; }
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
#endif
  clear_sums();
  fetch(0);
  load_code_tables();
  stage(0, 0);
  barrier();
  uint base = 0;
  [[dont_unroll]] for (uint word = STEP; word < ROW_WORDS; word += STEP) {
    fetch(word);
    multiply(base);
    if (STAGES == 1) barrier();
    if (STAGES == 2) base ^= STAGE_ROWS;
    stage(word, base);
    barrier();
  }
  multiply(base);
  finish();
}
