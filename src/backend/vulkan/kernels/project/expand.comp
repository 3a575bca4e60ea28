#version 460
// Writes a bank's weights as an int8 operand: rotated, or without their second signs if they are PREROTATED. The work
// is in pairs of f16, whose errors vanish beside int8's. A workgroup takes some units of a tile; eight lanes take a
// row, a block each.

#include "params/Expand.glsl"
#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "project/operand.glsl"
#include "project/rotation.glsl"

BUFFER(float, scales);
BUFFER(uvec4, operand);
#include "common/code_tables.glsl"

// Adding 1.5 * 2^10 leaves the rounded integer in the low bits.
uint pack_quad(f16vec4 quad) {
  uvec2 bits = pack_halves(quad + float16_t(1536));
  return bits.x & 0x00FF00FF | bits.y << 8 & 0xFF00FF00;
}

uvec2 flips[8];

void read_halves(WeightRow weights, uint index, float factor, out uvec4 words[4]) {
  Header header;
  Block block;
  fetch_header(weights, index / 8, header);
  fetch_block(weights, index, block);
  decode_halves(weights.type, header, block, index % 8, BLOCKS % 8 == 0 || index < BLOCKS ? factor : 0, words);
}

void expand_block(uint tile, uint row, uint index, float factor) {
  uvec4 words[4];
  WITH_WEIGHTS(bank, tile, row, read_halves(weights, index, factor, words));
  f16vec4 quads[8];
  UNROLL(i, 8) quads[i] = as_halves((i % 2 == 0 ? words[i / 2].xy : words[i / 2].zw) ^ flips[i]);
  if (!PREROTATED) hadamard(quads, thread_index() % 8, rotation_run(COLUMNS));
  if (index * 2 >= padded_words(COLUMNS)) return;
  UNROLL(part, 2) {
    uvec4 word;
    UNROLL(i, 4) word[i] = pack_quad(quads[part * 4 + i]);
    operand[operand_word(gl_WorkGroupID.y * 32 + row, index * 2 + part, padded_words(COLUMNS))] = word;
  }
}

void main() {
  load_code_tables();
  hide_exponents(bank);
  uint tile = first_tile + gl_WorkGroupID.y;
  uint row = row_of_slot(thread_index() / 8);
  uint lane = thread_index() % 8;
  float scale = scales[tile * 32 + row];
  float factor = scale < 1e-30 ? 0 : 1 / (scale * rotation_growth(COLUMNS, PREROTATED));
  uint signs = signs_of_block(PREROTATED ? SECOND_SIGNS : FIRST_SIGNS, lane);
  UNROLL(i, 8) flips[i] = sign_bits(signs, i);
  [[dont_unroll]] for (uint unit = gl_WorkGroupID.x; unit < UNITS; unit += gl_NumWorkGroups.x)
    expand_block(tile, row, unit * 8 + lane, factor);
}
