#version 460
// Copies a hidden state, or the mean of its streams. A thread takes four values of a row.

#include "params/Tap.glsl"
#include "common/prelude.glsl"

BUFFER(vec4, sources);
BUFFER(vec4, results);

void main() {
  uint row = gl_WorkGroupID.y;
  uint quad = gl_GlobalInvocationID.x;
  if (quad >= quads) return;
  vec4 sum = vec4(0);
  for (uint stream = 0; stream < streams; ++stream) sum += sources[row_start(source, row) / 4 + stream * quads + quad];
  results[row_start(result, row) / 4 + quad] = sum / streams;
}
