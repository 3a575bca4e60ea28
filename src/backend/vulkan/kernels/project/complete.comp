#version 460
// Completes a tiled product: adds up the results of its splits, and the products of each token's OUTLIERS.
// A thread takes one token and four rows at a time.

#include "params/Complete.glsl"
#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "project/epilogue.glsl"

BUFFER_AS(results, vec4, result_quads);
BUFFER(vec4, partials);
BUFFER(Outlier, outliers);
#include "common/code_tables.glsl"

#if PREROTATED
#include "project/rotation.glsl"

// The column's unit of stored weights, times that column of the rotation.
float weight_at(WeightRow weights, uint column) {
  uint place = column % 256;
  uint hadamard_signs = 0;
  [[dont_unroll]] for (uint i = 0; i < 32; ++i)
    hadamard_signs |= (bitCount(i & place) & 1u) << i;
  uint first_sign = signs_of_block(FIRST_SIGNS, place / 32) >> place % 32;
  float sum = 0;
  [[dont_unroll]] for (uint block = 0; block < 8; ++block) {
    vec4 values[8];
    read_block(weights, column / 256 * 8 + block, values);
    uint block_sign = (first_sign + bitCount(block & place / 32)) % 2;
    uint signs = signs_of_block(SECOND_SIGNS, block) ^ hadamard_signs ^ (0 - block_sign);
    UNROLL(i, 8) sum += total(with_signs(values[i], signs >> i * 4));
  }
  return sum / 16;
}
#else
float weight_at(WeightRow weights, uint column) {
  uint quad = column % 32 / 4;
  if (is_float(weights.type)) return read_float_quad(weights, column / 32, quad)[column % 4];
  Header header;
  Block block;
  fetch_header(weights, column / 256, header);
  fetch_block(weights, column / 32, block);
  Unpacked unpacked = unpack(weights.type, header, block, column / 32 % 8);
  uvec4 four = quad < 4 ? unpacked.codes.low : unpacked.codes.high;
  uvec2 two = quad % 4 < 2 ? four.xy : four.zw;
  float code = code_quad(weights.type, (quad % 2 == 0 ? two.x : two.y) >> column % 4 * 8).x;
  Affine map = unpacked.map;
  return quad < 4 ? code * map.scale.x - map.offset.x : code * map.scale.y - map.offset.y;
}
#endif

vec4 outlier_products(uint token, uint first_row) {
  vec4 sum = vec4(0);
  [[dont_unroll]] for (uint i = 0; i < MOST_OUTLIERS; ++i) {
    Outlier outlier = outliers[token * MOST_OUTLIERS + i];
    if (outlier.column == NO_COLUMN) break;
    UNROLL(j, 4) {
      WITH_WEIGHTS(bank, first_row / 32, first_row % 32 + j,
                   sum[j] += outlier.value * weight_at(weights, outlier.column));
    }
  }
  return sum;
}

void main() {
  uint token = gl_WorkGroupID.y;
  bool has_outliers = OUTLIERS && outliers[token * MOST_OUTLIERS].column != NO_COLUMN;
  if (splits == 0 && !has_outliers) return;
  if (has_outliers) load_code_tables();
  for (uint quad = gl_WorkGroupID.x * THREADS + thread_index(); quad < bank.tiles * 8;
       quad += gl_NumWorkGroups.x * THREADS) {
    uint column = bank.tiles_before * 8 + quad;
    uint at = row_start(result, token) / 4 + column;
    vec4 sum = splits == 0 || FINISH == ADD ? result_quads[at] : vec4(0);
    if (splits > 0 && BIASED)
      UNROLL(j, 4) sum[j] += biases[column * 4 + j];
    for (uint split = 0; split < splits; ++split)
      sum += partials[(split * split_tokens + token) * (result.stride / 4) + column];
    result_quads[at] = has_outliers ? sum + outlier_products(token, quad * 4) : sum;
  }
}
