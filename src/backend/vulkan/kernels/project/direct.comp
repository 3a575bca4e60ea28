#version 460
// Multiplies up to a few dozen tokens by a bank on matrix units, decoding each weight straight into an operand.
// A workgroup takes ROWS rows of a tile, and each subgroup (a slice) every SLICES-th unit.

#include "params/Direct.glsl"
#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "common/code_tables.glsl"
#include "common/matrix_layout.glsl"
#include "common/store_rounded.glsl"
#include "project/epilogue.glsl"

const uint SLICES = THREADS / 32;
const uint STEP_TURNS = 1;
const uint ROW_TILES = ROWS / 16;
const uint TOKEN_TILES = (TOKENS + 15) / 16;

#include "project/direct_inputs.glsl"
#include "project/direct_rows.glsl"

void multiply_rows(WeightRow weights) {
  if (FETCHES_AHEAD) fetch_step(weights, gl_SubgroupID, 0);
  [[dont_unroll]] for (uint unit = gl_SubgroupID; unit < UNITS; unit += SLICES) {
    UNROLL(turn, UNIT_TURNS) {
      if (!FETCHES_AHEAD) fetch_step(weights, unit, turn);
      fetch_inputs(unit, turn);
      multiply_step(weights, unit, turn, SLICES);
    }
  }
}

// The slices' sums are added up in passes of 16 tokens. In each turn of a pass, a thread finishes one result.
const uint TOKENS_A_PASS = TOKENS < 16 ? TOKENS : 16;
const uint RESULTS = FINISH == GATE_INTERLEAVED ? 16 : ROWS;
const uint TOKENS_A_TURN = THREADS / RESULTS;
const uint FINISH_TURNS = (TOKENS_A_PASS + TOKENS_A_TURN - 1) / TOKENS_A_TURN;
const uint SUM_PITCH = ROWS + 4;
const bool ROUNDS = FINISH != STORE;

shared float slice_sums[SLICES * TOKENS_A_PASS * SUM_PITCH];

uint column;
float next_weight;
float stored[FINISH_TURNS];

uint sum_index(uint slice, uint token, uint row) { return (slice * TOKENS_A_PASS + token) * SUM_PITCH + row; }

uint row_of_sum(uint e) { return SUMS_FOLLOW_RIGHT ? sum_place(own_partner(), sum_rank(e)) : own_line(sum_line(e)); }
uint token_of_sum(uint e) { return SUMS_FOLLOW_RIGHT ? own_line(sum_line(e)) : sum_place(own_partner(), sum_rank(e)); }

// False for a sum that no lane needs, so that the compiler can drop half of an instruction.
bool is_needed(uint e) { return (SUMS_FOLLOW_RIGHT ? sum_line(e) * 8 : sum_place(0, sum_rank(e))) < TOKENS; }

uint finished_token(uint pass, uint turn) {
  return pass * 16 + min(turn * TOKENS_A_TURN + thread_index() / RESULTS, TOKENS_A_PASS - 1);
}

uint result_index(uint token) { return row_start(result, batch_token(token)) + column; }

void fetch_stored(uint pass) {
  if (!reads_result()) return;
  UNROLL(turn, FINISH_TURNS) stored[turn] = results[result_index(finished_token(pass, turn))];
}

void finish_turn(uint pass, uint turn) {
  uint token = finished_token(pass, turn);
  float squares = 0, product = 0, partner = 0;
  UNROLL(slice, SLICES) {
    vec2 terms = slice_terms[slice * TOKENS + token];
    uint at = sum_index(slice, token % 16, thread_index() % RESULTS);
    squares += terms.y;
    product += terms.x * slice_sums[at];
    if (FINISH == GATE_INTERLEAVED) partner += terms.x * slice_sums[at + 16];
  }
  float factor = NORM ? inversesqrt(squares / COLUMNS + epsilon) : 1;
  float x = finished(column, factor * product, factor * partner, stored[turn]);
  bool busy = gl_WorkGroupID.x * TOKENS + token < tokens;
  if (busy) results[result_index(token)] = x;
  if (ROUNDS && rounds()) store_rounded(batch_token(token), column, x, next_weight, busy);
}

void finish_pass(uint pass) {
  if (pass > 0 || FINISH_TURNS > 1) fetch_stored(pass);
  if (pass > 0) barrier();
  UNROLL(i, ROW_TILES * 8) {
    uint e = i % 8;
    if (is_needed(e) && token_of_sum(e) < TOKENS) {
      slice_sums[sum_index(gl_SubgroupID, token_of_sum(e), i / 8 * 16 + row_of_sum(e))] =
          products[i / 8 * TOKEN_TILES + pass][e];
    }
  }
  barrier();
  UNROLL(turn, FINISH_TURNS) {
    if (turn * TOKENS_A_TURN + gl_SubgroupID * (32 / RESULTS) < TOKENS_A_PASS) finish_turn(pass, turn);
  }
}

void main() {
  // Small parts come last in a bank and often have the widest type, so their slow tiles should start first.
  uint first_row = (gl_NumWorkGroups.y - 1 - gl_WorkGroupID.y) * ROWS;
  column = result_column(bank.tiles_before * 32 + first_row) + thread_index() % RESULTS;
  if (FINISH_TURNS == 1) fetch_stored(0);
  if (ROUNDS) next_weight = next_weight_of(column);
  find_inputs();
  load_code_tables();
  hide_exponents(bank);

  [[dont_unroll]] for (bool rescaled = false;; rescaled = true) {
    UNROLL(i, ROW_TILES * TOKEN_TILES) products[i] = Sums(0);
    clear_terms();
    WITH_WEIGHTS(bank, first_row / 32, first_row % 32, multiply_rows(weights));
    if (rescaled || store_terms()) break;
    rescale_inputs();
  }
  UNROLL(pass, TOKEN_TILES) finish_pass(pass);
}
