#version 460
// Sums the gated streams, and clears the branch. A thread takes four values of each stream.

#include "params/Blend.glsl"
#include "common/prelude.glsl"

BUFFER(vec4, streams);
BUFFER(vec4, gates);
BUFFER(vec4, branches);
BUFFER(vec4, results);

void main() {
  uint quad = gl_GlobalInvocationID.x;
  uint row = gl_WorkGroupID.y;
  if (quad >= QUADS) return;
  vec4 sum = vec4(0);
  UNROLL(s, STREAMS) {
    uint at = s * QUADS + quad;
    sum += sigmoid(gates[row_start(gate, row) / 4 + at]) * streams[row_start(stream, row) / 4 + at];
  }
  results[row_start(result, row) / 4 + quad] = sum;
  branches[row_start(branch, row) / 4 + quad] = vec4(0);
}
