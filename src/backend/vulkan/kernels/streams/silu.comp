#version 460
// A thread takes four values, in place.

#include "params/Silu.glsl"
#include "common/prelude.glsl"

BUFFER(vec4, results);

void main() {
  uint at = row_start(result, gl_WorkGroupID.y) / 4 + gl_GlobalInvocationID.x;
  if (gl_GlobalInvocationID.x < quads) results[at] = silu(results[at]);
}
