#version 460
// MergeRows of graph/ops.h. A workgroup makes a row of the output.

#include "params/MergeRows.glsl"
#include "common/prelude.glsl"

BUFFER(vec4, weights);
BUFFER(vec4, sources);
BUFFER(vec4, results);

void main() {
  uint row = gl_WorkGroupID.y;
  for (uint quad = thread_index(); quad < quads; quad += THREADS) {
    uint at = row_start(result, row) / 4 + quad;
    vec4 sum = vec4(0);
    for (uint part = 0; part < count; ++part) {
      vec4 x = sources[row_start(source, row * count + part) / 4 + quad];
      sum += x;
      if (!AVERAGES) results[at + part * quads] = x;
    }
    if (AVERAGES) results[at] = weights[quad] * sum / count + weights[quads + quad];
  }
}
