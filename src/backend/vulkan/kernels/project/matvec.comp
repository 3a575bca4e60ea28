#version 460
// Multiplies a few tokens by a bank, reading each weight once. The norm, the rounding of inputs to int8 (if INT8) and
// the epilogue are all inside, because at this width a dispatch costs as much as reading several megabytes.
//
// A workgroup takes a tile, a lane a row, and each group of 32 lanes (a slice) every SLICES-th unit. A slice stages its
// own unit's inputs, so slices never wait for one another; its weights are already on their way while it does.

#extension GL_EXT_integer_dot_product : require
#include "params/Matvec.glsl"
#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "project/epilogue.glsl"
#include "project/slices.glsl"

BUFFER(vec4, sources);
BUFFER(vec4, norm_weights);
#include "common/code_tables.glsl"

uint first_token;
uint source_start(uint token) { return row_start(source, min(first_token + token, tokens - 1)); }

#include "project/matvec_unit.glsl"

shared float slice_sums[SLICES * TOKENS * 32];
shared float subgroup_squares[SUBGROUPS * TOKENS];

void multiply_row(WeightRow weights) {
  const bool ahead = holds_unit(weights.type);
  [[dont_unroll]] for (uint first_unit = 0; first_unit < UNITS; first_unit += SLICES) {
    uint unit = first_unit + slice;
    bool busy = UNITS % SLICES == 0 || unit < UNITS;
    Header header;
    Block blocks[8];
    if (busy) {
      fetch_header(weights, unit, header);
      if (ahead)
        UNROLL(place, 8) fetch_block(weights, unit * 8 + place, blocks[place]);
      stage(unit);
    }
    if (first_unit == 0) load_code_tables();
    slice_barrier();
    if (busy && ahead)
      UNROLL(place, 8) multiply_block(weights.type, header, blocks[place], place);
    if (busy && !ahead) {
      const uint TOGETHER = SUBGROUP >= 16 ? 2 : 1;
      [[dont_unroll]] for (uint place = 0; place < 8; place += TOGETHER) {
        UNROLL(i, TOGETHER) fetch_block(weights, unit * 8 + place + i, blocks[i]);
        UNROLL(i, TOGETHER) multiply_block(weights.type, header, blocks[i], place + i);
      }
    }
    slice_barrier();
  }
}

float row_product(uint token, uint row) {
  float sum = 0;
  UNROLL(i, SLICES) sum += slice_sums[(i * TOKENS + token) * 32 + row];
  return sum;
}

void main() {
  slice = own_slice();
  lane = own_lane();
  first_token = gl_WorkGroupID.x * TOKENS;
  uint tile = own_tile(bank);
  UNROLL(token, TOKENS) sums[token] = squares[token] = 0;

  WITH_WEIGHTS(bank, tile, lane, multiply_row(weights));

  UNROLL(token, TOKENS) {
    slice_sums[(slice * TOKENS + token) * 32 + lane] = sums[token];
    if (!NORM) continue;
    float sum = subgroupAdd(squares[token]);
    if (subgroupElect()) subgroup_squares[token * SUBGROUPS + gl_SubgroupID] = sum;
  }
  barrier();

  uint row = (bank.tiles_before + tile) * 32 + lane;
  for (uint token = slice; token < TOKENS && first_token + token < tokens && has_result(row); token += SLICES) {
    float factor = 1;
    if (NORM) {
      float sum = 0;
      UNROLL(i, SUBGROUPS) sum += subgroup_squares[token * SUBGROUPS + i];
      factor = inversesqrt(sum / COLUMNS + epsilon);
    }
    float partner = FINISH == GATE_INTERLEAVED ? row_product(token, lane + 16) : 0;
    finish_one(row_start(result, first_token + token), row, factor * row_product(token, lane), factor * partner);
  }
}
