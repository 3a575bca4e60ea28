#version 460
// The three steps of NgramMix. A workgroup takes one stream of one token.
//
// A stream's Z is a gate times the value, and N(Z) a factor times the value and the norm's weight. So neither is ever
// written out: the convolution reads the values again, and the slot holds values and factors.

#include "params/NgramMix.glsl"
#include "common/prelude.glsl"
#include "common/batch.glsl"
#include "common/reduce.glsl"

BUFFER(Span, spans);
BUFFER(Row, rows);
BUFFER(vec4, constants);
BUFFER(vec4, keys);
BUFFER(vec4, values);
BUFFER(vec2, agreements);
BUFFER(vec4, ring);
BUFFER_AS(ring, float, ring_floats);
BUFFER(vec4, results);

uint stream, row;
Span span;

uint ring_start(uint position) { return (span.slot * RING_TOKENS + position % RING_TOKENS) * RING_FLOATS; }
vec4 value_at(uint from_row, uint quad) { return values[row_start(value, from_row) / 4 + quad]; }

void agree() {
  vec4 sums = vec4(0);
  for (uint quad = thread_index(); quad < QUADS; quad += THREADS) {
    uint at = stream * QUADS + quad;
    vec4 k = keys[row_start(key, row) / 4 + at];
    vec4 x = results[row_start(result, row) / 4 + at];
    vec4 v = value_at(row, quad);
    sums += vec4(dot(k, k), dot(x, x), dot(v, v), dot(k * constants[at], x));
  }
  UNROLL(i, 4) sums[i] = workgroup_sum(sums[i]) / (4 * QUADS);
  float a = sums.w * inversesqrt(sums.x + key_epsilon) * inversesqrt(sums.y + query_epsilon) * sqrt(4.0 * QUADS);
  float gate = sigmoid(sign(a) * sqrt(max(abs(a), 1e-6)));
  if (thread_index() == 0)
    agreements[row * STREAMS + stream] = vec2(gate, gate * inversesqrt(gate * gate * sums.z + convolution_epsilon));
}

void convolve(uint token) {
  for (uint quad = thread_index(); quad < QUADS; quad += THREADS) {
    uint at = stream * QUADS + quad;
    vec4 sum = vec4(0);
    UNROLL(tap, TAPS) {
      uint back = (TAPS - 1 - tap) * DILATION;
      vec4 weight = constants[(tap + 1) * STREAMS * QUADS + at];
      if (back <= token) {
        sum += weight * agreements[(row - back) * STREAMS + stream].y * value_at(row - back, quad);
      } else if (back <= span.position + token) {
        uint start = ring_start(span.position + token - back);
        sum += weight * ring_floats[start + 4 * QUADS + stream] * ring[start / 4 + quad];
      }
    }
    results[row_start(result, row) / 4 + at] += agreements[row * STREAMS + stream].x * value_at(row, quad) + silu(sum);
  }
}

void remember(uint token) {
  uint start = ring_start(span.position + token);
  if (thread_index() == 0) ring_floats[start + 4 * QUADS + stream] = agreements[row * STREAMS + stream].y;
  for (uint quad = stream * THREADS + thread_index(); quad < QUADS; quad += STREAMS * THREADS)
    ring[start / 4 + quad] = value_at(row, quad);
}

void main() {
  stream = gl_WorkGroupID.x;
  row = gl_WorkGroupID.y;
  span = spans[rows[row].span];
  uint token = row - span.first_row;
  if (STEP == AGREE) agree();
  if (STEP == CONVOLVE) convolve(token);
  if (STEP == REMEMBER && token + RING_TOKENS >= span.rows) remember(token);
}
