#version 460
// Turns each token's inputs, normalised, into an operand with one scale: rotated and rounded to int8 (ROTATED), rounded
// to int8 under a further scale for each block (BLOCKWISE), or brought into f16's range.
// A workgroup a token; eight lanes keep 256 values in registers until the scale is known.

#extension GL_EXT_integer_dot_product : require
#include "params/Quantise.glsl"
#include "common/prelude.glsl"
#include "common/reduce.glsl"
#include "project/operand.glsl"
#include "project/rotation.glsl"

const uint ROUNDS = (COLUMNS + THREADS * 32 - 1) / (THREADS * 32);

#if ROTATED
#define ROTATES true
#define FINISHES_ROTATION false  // expand.comp takes that part off the weights
#else
#define ROTATES PREROTATED
#define FINISHES_ROTATION PREROTATED
#endif

#if ROTATED || BLOCKWISE
#define Quad uint
#define pack_quad pack_bytes
const uint QUADS_A_WORD = 4;
const float PEAK = 127;
#else
#define Quad uvec2
#define pack_quad(v) pack_halves((v).xzyw)
const uint QUADS_A_WORD = 2;
const float PEAK = 4096;
#endif

BUFFER(vec4, sources);
BUFFER(vec4, norm_weights);
BUFFER(Quad, operand);
BUFFER(float, scales);
#if BLOCKWISE
BUFFER(vec2, terms);
#elif ROTATED
BUFFER(Outlier, outliers);
#endif

uint quad_index(uint pass, uint i) { return (pass * THREADS + thread_index()) / 8 * 64 + i * 8 + thread_index() % 8; }

#if ROTATED
shared Outlier found[MOST_OUTLIERS];
shared uint found_count;

// Moves a token's outliers from its values to its list, in the order of their columns.
void take_outliers(uint token, inout vec4 values[ROUNDS][8]) {
  float squares = 0;
  float peak = 0;
  UNROLL(pass, ROUNDS)
    UNROLL(i, 8) {
      squares += dot(values[pass][i], values[pass][i]);
      peak = max(peak, largest(abs(values[pass][i])));
    }
  if (thread_index() == 0) found_count = 0;
  float limit = max(sqrt(workgroup_sum(squares) / MOST_OUTLIERS), 1e-15);
  if (peak > limit) {
    UNROLL(pass, ROUNDS)
      UNROLL(i, 32) {
        float value = values[pass][i / 4][i % 4];
        if (abs(value) <= limit) continue;
        found[COUNT(found_count, 1) % MOST_OUTLIERS] = Outlier(quad_index(pass, i / 4) * 4 + i % 4, value);
        values[pass][i / 4][i % 4] = 0;
      }
  }
  barrier();
  uint count = min(found_count, MOST_OUTLIERS);
  uint place = thread_index();
  if (place >= MOST_OUTLIERS) return;
  Outlier own = Outlier(NO_COLUMN, 0);
  if (place < count) {
    own = found[place];
    place = 0;
    for (uint i = 0; i < count; ++i) place += uint(found[i].column < own.column);
  }
  outliers[token * MOST_OUTLIERS + place] = own;
}
#endif

void main() {
  uint token = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
  vec4 values[ROUNDS][8];
  UNROLL(pass, ROUNDS)
    UNROLL(i, 8) {
      uint quad = quad_index(pass, i);
      values[pass][i] = vec4(0);
      if (quad * 4 < COLUMNS) values[pass][i] = sources[row_start(source, token) / 4 + quad];
    }
#if ROTATED
  if (TAKES_OUTLIERS) take_outliers(token, values);
#endif

  float squares = 0;
  float peak = 1e-30;
  UNROLL(pass, ROUNDS) {
    UNROLL(i, 8) {
      if (NORM) squares += dot(values[pass][i], values[pass][i]);
      if (WEIGHTED) values[pass][i] *= norm_weights[min(quad_index(pass, i), COLUMNS / 4 - 1)];
    }
    if (ROTATES) rotate(values[pass], thread_index() % 8, rotation_run(COLUMNS), true);
    if (FINISHES_ROTATION) apply_signs(values[pass], SECOND_SIGNS, thread_index() % 8, true);
    UNROLL(i, 8) peak = max(peak, largest(abs(values[pass][i])));
  }
  float scale = workgroup_max(peak) / PEAK;

  uint row_words = padded_words(COLUMNS * 4 / QUADS_A_WORD);
  UNROLL(pass, ROUNDS)
    UNROLL(i, 8) {
      uint quad = quad_index(pass, i);
      vec4 x = values[pass][i] * (1 / scale);
#if BLOCKWISE
      float block_scale = max(cluster_max(largest(abs(x)), 8), 1e-20) / PEAK;
      x *= 1 / block_scale;
      float sum = block_scale * cluster_sum(dotPacked4x8EXT(int(pack_bytes(x)), 0x01010101), 8);
      if (quad % 8 == 0 && quad / 4 < row_words)
        terms[operand_terms(token, quad / 8, row_words)] = vec2(block_scale, sum);
#endif
      if (quad / QUADS_A_WORD < row_words) {
        operand[operand_word(token, quad / QUADS_A_WORD, row_words) * QUADS_A_WORD + quad % QUADS_A_WORD] =
            pack_quad(x);
      }
    }
  if (NORM) scale *= inversesqrt(workgroup_sum(squares) / COLUMNS + epsilon);
  if (thread_index() == 0) scales[token] = FINISHES_ROTATION ? scale / 16 : scale;
}
