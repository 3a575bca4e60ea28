#version 460
// Clamp of graph/ops.h. A workgroup takes a row.

#include "params/Clamp.glsl"
#include "common/prelude.glsl"
#include "common/reduce.glsl"

BUFFER(vec4, weights);
BUFFER(vec4, sources);
BUFFER(vec4, results);

vec4 read(uint quad) { return sources[row_start(source, gl_WorkGroupID.y) / 4 + quad]; }

void main() {
  float factor = 1;
  if (HAS_NORM) {
    float squares = 0;
    for (uint quad = thread_index(); quad < quads; quad += THREADS) squares += dot(read(quad), read(quad));
    factor = inversesqrt(workgroup_sum(squares) / (quads * 4) + epsilon);
  }
  for (uint quad = thread_index(); quad < quads; quad += THREADS) {
    uint at = row_start(result, gl_WorkGroupID.y) / 4 + quad;
    vec4 x = read(quad);
    if (HAS_NORM) x *= factor * weights[quad];
    x = clamp(x, lowest, highest);
    if (GATED)
      UNROLL(i, 4) x[i] *= gelu(results[at][i]);
    results[at] = x;
  }
}
