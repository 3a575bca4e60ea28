#version 460
// What must wait for all of a head's workgroups in delta_recurrent.comp. Most workgroups here apply the gated norm in
// place, with a thread for each quad. Each of the last ones advances a span's history.

#include "params/DeltaFinish.glsl"
#include "common/prelude.glsl"
#include "common/store_rounded.glsl"
#include "delta/layer.glsl"

const uint VALUE_QUADS = VALUE_SIZE / 4;
const uint ROWS = THREADS / VALUE_QUADS;

shared float octet_squares[THREADS / 8];

void main() {
  uint head = gl_WorkGroupID.x;
  uint row_groups = (batch_rows + ROWS - 1) / ROWS;
  if (gl_WorkGroupID.y >= row_groups) {
    Span span = spans[gl_WorkGroupID.y - row_groups];
    for (uint quad = thread_index(); quad < HEAD_QUADS; quad += THREADS) advance_history(span, head, quad);
    return;
  }

  uint own_row = gl_WorkGroupID.y * ROWS + thread_index() / VALUE_QUADS;
  uint row = min(own_row, batch_rows - 1);
  uint quad = thread_index() % VALUE_QUADS;
  uint at = result_index(row, head, quad);
  vec4 x = results[at];
  vec4 factors = output_factors(row, head, quad);
  octet_squares[thread_index() / 8] = cluster_sum(dot(x, x), 8);
  barrier();
  float squares = 0;
  UNROLL(i, VALUE_QUADS / 8) squares += octet_squares[(thread_index() - quad) / 8 + i];
  x = normed(x, squares, factors);
  if (own_row < batch_rows) results[at] = x;
  if (rounds()) store_rounded_quad(row, head * VALUE_QUADS + quad, x, own_row < batch_rows);
}
