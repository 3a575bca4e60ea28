#version 460
// Mean of graph/ops.h. A workgroup takes MEAN_QUADS quads of one output, and its threads share out the span's rows.

#include "params/Mean.glsl"
#include "common/prelude.glsl"
#include "common/batch.glsl"

const uint SHARES = THREADS / MEAN_QUADS;

BUFFER(Span, spans);
BUFFER(Row, rows);
BUFFER(Output, outputs);
BUFFER(vec4, sources);
BUFFER(vec4, results);

shared vec4 sums[THREADS];

void main() {
  Span span = spans[rows[outputs[gl_WorkGroupID.y].row].span];
  uint share = thread_index() / MEAN_QUADS;
  uint quad = gl_WorkGroupID.x * MEAN_QUADS + thread_index() % MEAN_QUADS;
  vec4 sum = vec4(0);
  for (uint row = share; row < span.rows && quad < quads; row += SHARES)
    sum += sources[row_start(source, span.first_row + row) / 4 + quad];
  sums[thread_index()] = sum;
  barrier();
  if (share > 0 || quad >= quads) return;
  for (uint other = 1; other < SHARES; ++other) sum += sums[other * MEAN_QUADS + thread_index()];
  results[row_start(result, gl_WorkGroupID.y) / 4 + quad] = sum / span.rows;
}
