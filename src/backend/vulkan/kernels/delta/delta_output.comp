#version 460
// The gated norm after delta_scan, whose workgroups each see only part of a head. Eight lanes take one head of a token.

#include "params/DeltaOutput.glsl"
#include "common/prelude.glsl"
#include "delta/chunks.glsl"

BUFFER(Row, rows);

const uint OWN_QUADS = VALUE_PADDED / 32;

void main() {
  uint item = (gl_WorkGroupID.x * THREADS + thread_index()) / 8;
  uint lane = thread_index() % 8;
  uint row = item / VALUE_HEADS;
  uint head = item % VALUE_HEADS;
  if (row >= batch_rows) return;

  uint span_index = rows[row].span;
  Span span = spans[span_index];
  uint token = row - span.first_row;
  uint first = (chunk_record(span_index, span, token / CHUNK, head) * CHUNK + token % CHUNK) * (VALUE_PADDED / 4);
  vec4 own[OWN_QUADS], factors[OWN_QUADS];
  float squares = 0;
  UNROLL(i, OWN_QUADS) {
    own[i] = chunk_values[first + i * 8 + lane];
    factors[i] = output_factors(row, head, min(i * 8 + lane, VALUE_SIZE / 4 - 1));
    squares += dot(own[i], own[i]);
  }
  squares = cluster_sum(squares, 8);
  UNROLL(i, OWN_QUADS)
    if ((i * 8 + lane) * 4 < VALUE_SIZE)
      results[result_index(row, head, i * 8 + lane)] = normed(own[i], squares, factors[i]);
}
