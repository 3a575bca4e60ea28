// A tile of ROWS queries in flash attention: its shared memory, its two products and its running softmax.

#include "attention/common.glsl"

const uint KEY_PITCH = SLAB_WORDS + 1;
const uint VALUE_PITCH = KEYS / 8 + 1;
const uint SCORE_PITCH = KEYS / 4 + 1;
const uint WEIGHT_PITCH = KEYS / 4 + 2;
const uint ROW_LANES = THREADS / ROWS;

// In the COMPACT form the scores take a turn in the staging area, between the keys and the values.
const uint SLAB_CELLS = SLAB * VALUE_PITCH;
const uint SCORE_CELLS = PARTS * ROWS * SCORE_PITCH;
shared uvec4 staged[!COMPACT ? SLAB_CELLS : SCORE_CELLS > SLAB_CELLS ? SCORE_CELLS : SLAB_CELLS];
shared vec4 scores[COMPACT ? 1 : SCORE_CELLS];
shared uvec2 weights[ROWS * WEIGHT_PITCH];
shared float rescales[ROWS];

void put_key(uint token, uint word, uvec4 halves) { staged[token * KEY_PITCH + word] = halves; }
void put_value(uint number, uint word, uvec4 halves) { staged[number * VALUE_PITCH + word] = halves; }

vec4 score_quad(uint cell) { return COMPACT ? uintBitsToFloat(staged[cell]) : scores[cell]; }

uint own_row() { return thread_index() / ROW_LANES; }
uint row_lane() { return thread_index() % ROW_LANES; }

#if MATRIX
#include "attention/flash_matrix.glsl"
#else
#include "attention/flash_scalar.glsl"
#endif

float peak = UNSEEN;
float weight_sum = 0;  // this lane's share

// The peak follows the scores only when they pass it by a factor of 256, so the sums are seldom rescaled. The row
// sees the run's keys from `oldest` to before `visible`.
void weigh_scores(int oldest, int visible) {
  const uint QUADS = KEYS / 4 / ROW_LANES;
  vec4 own[QUADS];
  float highest = UNSEEN;
  UNROLL(i, QUADS) {
    uint quad = i * ROW_LANES + row_lane();
    vec4 sum = vec4(0);
    UNROLL(part, PARTS) sum += score_quad((part * ROWS + own_row()) * SCORE_PITCH + quad);
    ivec4 key = int(quad * 4) + ivec4(0, 1, 2, 3);
    own[i] = mix(vec4(2 * UNSEEN), sum * score_factor(), lessThan(key, ivec4(visible)));
    if (WINDOW > 0) own[i] = mix(own[i], vec4(2 * UNSEEN), lessThan(key, ivec4(oldest)));
    highest = max(highest, largest(own[i]));
  }
  highest = cluster_max(highest, ROW_LANES);
  float rescale = 1;
  if (highest > peak + 8) {
    rescale = exp2(peak - highest);
    peak = highest;
  }
  if (row_lane() == 0) rescales[own_row()] = rescale;
  weight_sum *= rescale;
  UNROLL(i, QUADS) {
    vec4 weight = exp2(own[i] - peak);
    weight_sum += total(weight);
    weights[own_row() * WEIGHT_PITCH + i * ROW_LANES + row_lane()] = pack_halves(weight);
  }
}
