// The buffers of the tiled products, and which tile a workgroup takes.

#include "project/epilogue.glsl"
#include "project/operand.glsl"

BUFFER(uvec4, token_words);
BUFFER(float, token_scales);
#if ROTATED
BUFFER_AS(factors, float, factors_of_rows);
#elif BLOCKWISE
BUFFER_AS(factors, vec2, factors_of_blocks);
#endif
#include "common/code_tables.glsl"

#if GROUPED
#include "experts/group.glsl"
#else
// Tokens vary fastest between workgroups, so weights are read once.
uint first_token() { return gl_WorkGroupID.x * TILE_TOKENS; }
uint first_row() { return gl_WorkGroupID.y * TILE_ROWS; }

// Where the operand has the tile's tokens.
uint source_row(uint row) { return first_token() + row; }
uint source_slot(uint slot) { return first_token() + slot; }
#endif

uint result_row(uint token) { return SPLIT ? gl_WorkGroupID.z * split_tokens + token : token; }
