// Reads one unit of a token's inputs with 32 lanes, eight values to a lane. The including shader declares
// `sources`, `norm_weights` and source_start(token).

#include "project/rotation.glsl"

vec4 load_quad(uint token, uint unit, uint of_lane, uint i, inout float sum) {
  uint quad = unit * 64 + of_lane * 2 + i;
  vec4 x = vec4(0);
  if (COLUMNS % 256 == 0 || quad * 4 < COLUMNS) {
    x = sources[source_start(token) / 4 + quad];
    sum += dot(x, x);
    if (WEIGHTED) x *= norm_weights[quad];
    if (PREROTATED) x = with_signs(x, signs_of_block(FIRST_SIGNS, of_lane / 4) >> (of_lane % 4 * 8 + i * 4));
  }
  return x;
}

// A lane's eight inputs of a token. Returns the sum of their squares before any weights.
// Not a loop: its indexed stores crash LLVM 19's AVX-512 code generator, which software drivers use.
float load_inputs(uint token, uint unit, uint of_lane, out vec4 x[2]) {
  float sum = 0;
  x[0] = load_quad(token, unit, of_lane, 0, sum);
  x[1] = load_quad(token, unit, of_lane, 1, sum);
  return sum;
}

// All of the rotation after the first signs. Shuffles reach only a subgroup, so the rest of the slice's inputs are
// read.
void finish_rotation(uint token, uint unit, uint lane, inout vec4 x[2]) {
  const uint REACH = SUBGROUP < 32 ? SUBGROUP : 32;
  if (REACH < 32) {
    x[0] = x[1] = vec4(0);
    for (uint first = 0; first < 32; first += REACH) {
      vec4 other[2];
      load_inputs(token, unit, first + lane % REACH, other);
      UNROLL(i, 2) x[i] += bitCount(first & lane) % 2 == 0 ? other[i] : -other[i];
    }
  }
  x = vec4[2](hadamard(x[0] + x[1]), hadamard(x[0] - x[1]));
  UNROLL(bit, 5) {
    if ((1 << bit) >= REACH) continue;
    vec4 own_sign = vec4((lane & (1 << bit)) == 0 ? 1 : -1);
    UNROLL(i, 2) x[i] = fma(x[i], own_sign, subgroupShuffleXor(x[i], 1 << bit));
  }
  UNROLL(i, 2) x[i] = with_signs(x[i] / 16, signs_of_block(SECOND_SIGNS, lane / 4) >> (lane % 4 * 8 + i * 4));
}
