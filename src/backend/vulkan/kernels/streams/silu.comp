#version 460
// A thread takes four values, in place.

#include "common/prelude.glsl"

layout(binding = 0) buffer Results { vec4 results[]; };

layout(push_constant) uniform Arguments {
  View result;
  uint quads;
};

void main() {
  uint at = row_start(result, gl_WorkGroupID.y) / 4 + gl_GlobalInvocationID.x;
  if (gl_GlobalInvocationID.x < quads) results[at] = silu(results[at]);
}
