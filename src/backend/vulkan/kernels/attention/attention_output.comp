#version 460
// Joins the splits' results for one slab of one head of one token, and applies the gate. A thread takes four values of
// every SHARES-th split.

#include "params/AttentionOutput.glsl"
#include "common/prelude.glsl"
#include "common/store_rounded.glsl"
#include "attention/layout.glsl"

const uint SHARES = THREADS / 64;

BUFFER(Row, rows);
BUFFER(vec4, partials);
BUFFER(vec2, statistics);
BUFFER(vec4, gate_sources);
BUFFER(float, sinks);
BUFFER(vec4, results);

shared vec4 share_sums[THREADS];
shared vec2 share_statistics[SHARES];

vec4 sum = vec4(0);
float peak = -1e30;
float weight_sum = 0;

void join(vec4 other_sum, vec2 other) {
  float highest = max(peak, other.x);
  vec2 factors = exp2(vec2(peak, other.x) - highest);
  sum = sum * factors.x + other_sum * factors.y;
  weight_sum = weight_sum * factors.x + other.y * factors.y;
  peak = highest;
}

void main() {
  uint head = gl_WorkGroupID.x;
  uint row = gl_WorkGroupID.y;
  uint share = thread_index() / 64;
  uint slab_quad = min(thread_index() % 64, HEAD_SIZE / 4 - 1);
  uint quad = SLABS == 1 ? slab_quad : gl_WorkGroupID.z * 64 + slab_quad;
  vec4 gate = vec4(1);
  if (GATED) gate = sigmoid(gate_sources[(row_start(gates, row) + head * GATE_STRIDE) / 4 + quad]);

  if (HAS_SINKS && share == 0) {
    peak = 1.4426950408889634 * sinks[first_sink + head];
    weight_sum = 1;
  }

  uint span_index = rows[row].span;
  Span span = spans[span_index];
  uint query_row = (row - span.first_row) * GROUP + head % GROUP;
  uint first =
      partial_tile(span_index, span, query_row / ROWS, ROWS, head / GROUP, 0, splits) * ROWS + query_row % ROWS;
  for (uint split = share; split < splits; split += SHARES) {
    join(partials[(first + split * ROWS) * (PADDED / 4) + quad], statistics[first + split * ROWS]);
  }

  if (SHARES > 1) {
    share_sums[thread_index()] = sum;
    if (thread_index() % 64 == 0) share_statistics[share] = vec2(peak, weight_sum);
    barrier();
    if (share == 0)
      UNROLL(i, SHARES - 1) join(share_sums[(i + 1) * 64 + slab_quad], share_statistics[i + 1]);
  }
  bool busy = thread_index() * 4 < HEAD_SIZE / SLABS;
  vec4 x = sum / weight_sum * gate;
  quad += head * HEAD_SIZE / 4;
  if (busy) results[row_start(result, row) / 4 + quad] = x;
  if (rounds()) store_rounded_quad(row, quad, x, busy);
}
