#version 460
// Multiplies eight tokens, already rounded to int8, by a bank with packed dot products.
//
// matvec would round the tokens again in every workgroup, and wait for shared memory. Here a lane takes two rows and
// half of its slice's unit, so each word of a token that it reads serves twice.

#extension GL_EXT_integer_dot_product : require
#include "params/MatvecWide.glsl"
#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "project/epilogue.glsl"
#include "project/operand.glsl"
#include "project/slices.glsl"

BUFFER(uvec4, token_words);
BUFFER(float, token_scales);
BUFFER(vec4, token_terms);
#include "common/code_tables.glsl"

const uint ROW_WORDS = (COLUMNS + 127) / 128 * 8;

shared uvec4 staged[SLICES * 128];      // [slice][run][slot][word]; at the end, sums as [half slice][token / 4][row]
shared vec4 staged_terms[SLICES * 32];  // [slice][block][token / 2]

float sums[2][TOKENS];

uint first_token() { return gl_WorkGroupID.x * TOKENS; }

void stage(uint unit) {
  UNROLL(run, 4) {
    uint word = min(unit * 16 + run * 4, ROW_WORDS - 4);
    staged[own_slice() * 128 + run * 32 + own_lane()] =
        token_words[slot_word(first_token() / 32, first_token() % 32, word, ROW_WORDS) + own_lane()];
  }
  uint block = unit * 8 + own_lane() / 4;
  vec4 terms = token_terms[operand_terms(first_token(), min(block, BLOCKS - 1), ROW_WORDS) / 2 + own_lane() % 4];
  staged_terms[own_slice() * 32 + own_lane()] = block < BLOCKS ? terms : vec4(0);
}

int dot_words(uvec4 a, uvec4 b, int sum) {
  UNROLL(i, 4) sum += dotPacked4x8EXT(int(a[i]), int(b[i]));
  return sum;
}

void multiply_blocks(uint type, Header headers[2], Block blocks[2], uint place) {
  // With two minima the halves would need sums of their own, so such a type is rounded.
  bool by_halves = halves_differ(type) && !has_minimum(type);
  uvec4 weights[2][2];
  vec2 maps[2];  // the scale and the offset, or each half's scale
  UNROLL(row, 2) {
    Unpacked unpacked = unpack(type, headers[row], blocks[row], place);
    if (by_halves) {
      uint lift = (128 - centre(type)) * 0x01010101;
      weights[row][0] = (unpacked.codes.low + lift) ^ 0x80808080;
      weights[row][1] = (unpacked.codes.high + lift) ^ 0x80808080;
      maps[row] = unpacked.map.scale;
    } else {
      maps[row] = bytes_of(type, blocks[row], unpacked, weights[row]);
    }
  }
  UNROLL(token, TOKENS) {
    uint at = own_slice() * 128 + place / 2 * 32 + slot_of_row(token) * 4 + place % 2 * 2;
    uvec4 x[2] = {staged[at], staged[at + 1]};
    vec4 pair = staged_terms[own_slice() * 32 + place * 4 + token / 2];
    vec2 terms = token % 2 == 0 ? pair.xy : pair.zw;
    UNROLL(row, 2) {
      int first = dot_words(weights[row][0], x[0], 0);
      if (by_halves) {
        sums[row][token] += terms.x * dot(maps[row], vec2(first, dot_words(weights[row][1], x[1], 0)));
      } else {
        float product = maps[row].x * dot_words(weights[row][1], x[1], first);
        sums[row][token] = fma(product, terms.x, fma(-maps[row].y, terms.y, sums[row][token]));
      }
    }
  }
}

void multiply_rows(WeightRow upper) {
  WeightRow rows[2] = {upper, WeightRow(upper.type, upper.tile_word, upper.row + 16)};
  uint first_place = own_lane() / 16 * 4;
  [[dont_unroll]] for (uint first_unit = 0; first_unit < UNITS; first_unit += SLICES) {
    bool busy = UNITS % SLICES == 0 || first_unit + own_slice() < UNITS;
    uint unit = min(first_unit + own_slice(), UNITS - 1);
    Header headers[2];
    Block blocks[4][2];
    UNROLL(row, 2) fetch_header(rows[row], unit, headers[row]);
    if (holds_unit(upper.type)) {
      UNROLL(i, 4)
        UNROLL(row, 2) fetch_block(rows[row], unit * 8 + first_place + i, blocks[i][row]);
    }
    stage(unit);
    slice_barrier();
    if (busy && holds_unit(upper.type)) {
      UNROLL(i, 4) multiply_blocks(upper.type, headers, blocks[i], first_place + i);
    } else if (busy) {
      [[dont_unroll]] for (uint place = first_place; place < first_place + 4; ++place) {
        UNROLL(row, 2) fetch_block(rows[row], unit * 8 + place, blocks[0][row]);
        multiply_blocks(upper.type, headers, blocks[0], place);
      }
    }
    slice_barrier();
  }
}

float row_product(uint token, uint row) {
  float sum = 0;
  UNROLL(i, SLICES * 2) sum += uintBitsToFloat(staged[i * 64 + token / 4 * 32 + row][token % 4]);
  return sum;
}

void main() {
  load_code_tables();
  uint tile = own_tile(bank);
  UNROLL(row, 2)
    UNROLL(token, TOKENS) sums[row][token] = 0;
  WITH_WEIGHTS(bank, tile, own_lane() % 16, multiply_rows(weights));

  UNROLL(row, 2)
    UNROLL(i, 2) {
      vec4 four = vec4(sums[row][i * 4], sums[row][i * 4 + 1], sums[row][i * 4 + 2], sums[row][i * 4 + 3]);
      staged[thread_index() / 16 * 64 + i * 32 + row * 16 + own_lane() % 16] = floatBitsToUint(four);
    }
  barrier();

  uint row = (bank.tiles_before + tile) * 32 + own_lane();
  for (uint token = own_slice(); token < TOKENS && first_token() + token < tokens && has_result(row); token += SLICES) {
    float scale = token_scales[first_token() + token];
    float partner = FINISH == GATE_INTERLEAVED ? row_product(token, own_lane() + 16) : 0;
    finish_one(row_start(result, first_token() + token), row, scale * row_product(token, own_lane()), scale * partner);
  }
}
