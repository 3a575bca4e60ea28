#version 460
// Multiplies up to 64 tokens of one expert by its weights in f16. Each subgroup has its own rows, which never pass
// through shared memory; the workgroup stages the tokens there, a unit at a time.

#include "params/ExpertTiles.glsl"
#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "common/matrix_layout.glsl"
#include "project/tile_inputs.glsl"

const uint ROW_TILES = PART_ROWS / 16;
const uint TOKEN_TILES = TILE_TOKENS / 16;
const bool FETCHES_AHEAD = true;
const uint STEP_TURNS = 4 / (ROW_TILES * OWN_LINES);
const uint ROW_WORDS = (COLUMNS + 63) / 64 * 8;
const uint PITCH = 32 * WORD_CELLS + GAP;
const uint CELLS = TILE_TOKENS * PITCH;

#include "common/operand_staging.glsl"

uint part_token() { return 0; }
uint part_row() { return gl_SubgroupID * PART_ROWS; }

bool has_tokens(uint tile) { return tile == 0 || first_token() + tile * 16 < tokens; }

Operand take_inputs(uint turn, uint run, uint tile) {
  return staged_operand(tile * 16 * PITCH, PITCH, turn * SHARES + run);
}

#include "project/direct_rows.glsl"

void multiply_unit(WeightRow weights, uint unit) {
  UNROLL(step, UNIT_TURNS / STEP_TURNS) multiply_step(weights, unit, step * STEP_TURNS, 1);
}

// A subgroup copies one token's unit in each turn. Partners' blocks are interleaved, so that they read side by side.
const uint TURNS = TILE_TOKENS / SUBGROUPS;
uvec4 fetched[TURNS];

uint copied_token(uint turn) { return turn * SUBGROUPS + gl_SubgroupID; }

uint copied_word() {
  uint lane = gl_SubgroupInvocationID;
  uint block = lane / (4 * SHARES) * SHARES + lane % 4 / SHARE_WORDS;
  return block * 4 + lane / 4 % SHARES * SHARE_WORDS + lane % SHARE_WORDS;
}

void fetch_tokens(uint unit) {
  uint word = unit * 32 + copied_word();
  UNROLL(turn, TURNS) {
    fetched[turn] = uvec4(0);
    if (has_tokens(turn * SUBGROUPS / 16) && (BLOCKS % 8 == 0 || word < BLOCKS * 4))
      fetched[turn] = token_words[operand_word(source_row(copied_token(turn)), word, ROW_WORDS)];
  }
}

void stage_tokens() {
  UNROLL(turn, TURNS) put(copied_token(turn) * PITCH + gl_SubgroupInvocationID * WORD_CELLS, fetched[turn]);
}

#define Floats Sums
#define sum_at(i, j) products[(j) * TOKEN_TILES + (i)]
#define ALONG_ROWS COLUMN_MAJOR
#define ALONG_TOKENS ROW_MAJOR
#include "project/tiles_finish.glsl"

void main() {
  if (!open_group()) return;
  hide_exponents(bank);
  // Rows past the end repeat the last tile; their results are dropped.
  uint row = first_row() + part_row();
  uint tile = min(row / 32, tiles - 1);
  WITH_WEIGHTS(bank, tile, 0, fetch_step(weights, 0, 0));
  fetch_tokens(0);
  load_code_tables();
  UNROLL(i, ROW_TILES * TOKEN_TILES) products[i] = Sums(0);

  [[dont_unroll]] for (uint unit = 0; unit < UNITS; ++unit) {
    if (unit > 0) barrier();
    stage_tokens();
    barrier();
    if (unit + 1 < UNITS) fetch_tokens(unit + 1);
    WITH_WEIGHTS(bank, tile, 0, multiply_unit(weights, unit));
  }
  finish();
}
