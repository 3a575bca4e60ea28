#version 460
// Multiplies up to a few dozen tokens by a bank on matrix units, decoding each weight straight into an operand.
//
// A workgroup takes ROWS rows of a tile, and each subgroup (a slice) every SLICES-th unit. The tokens come
// from round_units.comp, with a scale for each unit.

#include "params/Direct.glsl"
#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "project/epilogue.glsl"

#include "common/matrix_layout.glsl"

BUFFER(uvec4, rounded_words);
BUFFER(vec2, terms);
#include "common/code_tables.glsl"

const uint SLICES = THREADS / 32;
const bool GOES_ON = UNITS > SLICES;
const uint ROW_TILES = ROWS / 16;
const uint TOKEN_TILES = (TOKENS + 15) / 16;
const uint OWN_TOKENS = TOKENS <= 8 ? 1 : TOKEN_TILES * OWN_LINES;
const uint TOKENS_A_PASS = TOKENS < 16 ? TOKENS : 16;
const uint SUM_PITCH = ROWS + 4;

// The batch's tokens that a lane has past its end repeat the last.
uint batch_token(uint token) { return min(gl_WorkGroupID.x * TOKENS + token, tokens - 1); }
uint own_token(uint i) { return (i / OWN_LINES * 16 + own_line(i % OWN_LINES)) % TOKENS; }
bool has_tokens(uint tile) { return true; }

uint row_of_sum(uint e) { return SUMS_FOLLOW_RIGHT ? sum_place(own_partner(), sum_rank(e)) : own_line(sum_line(e)); }
uint token_of_sum(uint e) { return SUMS_FOLLOW_RIGHT ? own_line(sum_line(e)) : sum_place(own_partner(), sum_rank(e)); }

// False for a sum that no lane needs, so that the compiler can drop half of an instruction.
bool is_needed(uint e) { return (SUMS_FOLLOW_RIGHT ? sum_line(e) * 8 : sum_place(0, sum_rank(e))) < TOKENS; }

#include "project/direct_rows.glsl"
#include "project/rounded_words.glsl"

Operand take_inputs(uint unit, uint turn, uint run, uint tile) {
  const uint TOGETHER = PARTNERS_ADJACENT ? SHARES : 1;
  Operand inputs;
  UNROLL(i, OWN_WORDS) {
    uint token = batch_token(own_token((tile * OWN_LINES + i / SHARE_WORDS) % OWN_TOKENS));
    uint first = rounded_word(UNITS, TOGETHER, token, own_share(), 0) + (unit * 8 + turn * SHARES) * 32;
    inputs.words[i] = rounded_words[first + rounded_word(UNITS, TOGETHER, 0, 0, run * SHARE_WORDS + i % SHARE_WORDS)];
  }
  return inputs;
}

float sums[ROW_TILES * TOKEN_TILES * 8];
float squares = 0;  // of the token that has the lane's number

void multiply_rows(WeightRow weights) {
  fetch_step(weights, gl_SubgroupID, 0);
  load_code_tables();

  [[dont_unroll]] for (uint unit = gl_SubgroupID; unit < UNITS; unit += SLICES) {
    if (NORM) squares += terms[batch_token(gl_SubgroupInvocationID % TOKENS) * UNITS + unit].y;
    float scales[TOKEN_TILES * 8];
    UNROLL(i, TOKEN_TILES * 8)
      scales[i] = terms[batch_token((i / 8 * 16 + token_of_sum(i % 8)) % TOKENS) * UNITS + unit].x;
    UNROLL(i, ROW_TILES * TOKEN_TILES) products[i] = Sums(0);
    multiply_unit(weights, unit, unit + SLICES, UNITS);
    UNROLL(i, ROW_TILES * TOKEN_TILES * 8) {
      if (is_needed(i % 8)) sums[i] += products[i / 8][i % 8] * scales[i % (TOKEN_TILES * 8)];
    }
  }
}

shared float slice_squares[SLICES * TOKENS];
shared float slice_sums[SLICES * TOKENS_A_PASS * SUM_PITCH];

uint sum_index(uint slice, uint token, uint row) { return (slice * TOKENS_A_PASS + token) * SUM_PITCH + row; }

float token_squares(uint token) {
  float sum = 0;
  UNROLL(slice, SLICES) sum += slice_squares[slice * TOKENS + token];
  return sum;
}

float row_product(uint token, uint row) {
  float sum = 0;
  UNROLL(slice, SLICES) sum += slice_sums[sum_index(slice, token, row)];
  return sum;
}

void finish_pass(uint pass, uint first_row) {
  const uint RESULTS = FINISH == GATE_INTERLEAVED ? 16 : ROWS;
  if (pass > 0) barrier();
  UNROLL(i, ROW_TILES * 8) {
    uint e = i % 8;
    if (is_needed(e) && token_of_sum(e) < TOKENS) {
      slice_sums[sum_index(gl_SubgroupID, token_of_sum(e), i / 8 * 16 + row_of_sum(e))] =
          sums[(i / 8 * TOKEN_TILES + pass) * 8 + e];
    }
  }
  barrier();
  for (uint item = thread_index(); item < TOKENS_A_PASS * RESULTS; item += THREADS) {
    uint row = item % RESULTS;
    uint token = pass * 16 + item / RESULTS;
    if (gl_WorkGroupID.x * TOKENS + token >= tokens) return;
    float factor = NORM ? inversesqrt(token_squares(token) / COLUMNS + epsilon) : 1;
    float partner = FINISH == GATE_INTERLEAVED ? row_product(item / RESULTS, row + 16) : 0;
    finish_one(row_start(result, batch_token(token)), first_row + row, factor * row_product(item / RESULTS, row),
               factor * partner);
  }
}

void main() {
  // Small parts come last in a bank and often have the widest type, so their slow tiles should start first.
  uint first_row = (gl_NumWorkGroups.y - 1 - gl_WorkGroupID.y) * ROWS;
  UNROLL(i, ROW_TILES * TOKEN_TILES * 8) sums[i] = 0;
  hide_exponents(bank);
  WITH_WEIGHTS(bank, first_row / 32, first_row % 32, multiply_rows(weights));
  if (NORM && gl_SubgroupInvocationID < TOKENS)
    slice_squares[gl_SubgroupID * TOKENS + gl_SubgroupInvocationID] = squares;
  UNROLL(pass, TOKEN_TILES) finish_pass(pass, bank.tiles_before * 32 + first_row);
}
