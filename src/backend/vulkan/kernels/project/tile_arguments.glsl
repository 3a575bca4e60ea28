// The constants, buffers and arguments of the tiled products, and which tile a workgroup takes.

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
layout(constant_id = 16) const bool SPLIT = false;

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
  uint split_words;   // with SPLIT, each layer of workgroups sums over so many words of the rows
  uint split_tokens;  // and stores its results so many rows after the last one's
};

// Tokens vary fastest between workgroups, so weights are read once.
uint first_token() { return gl_WorkGroupID.x * TILE_TOKENS; }
uint first_row() { return gl_WorkGroupID.y * TILE_ROWS; }

// Where the operand has the tile's tokens.
uint source_row(uint row) { return first_token() + row; }
uint source_slot(uint slot) { return first_token() + slot; }
#endif

uint result_row(uint token) { return SPLIT ? gl_WorkGroupID.z * split_tokens + token : token; }
