#version 460
// Adds what the CPU's experts gave, if it had any.

#include "common/prelude.glsl"

layout(binding = 0) readonly buffer Sums {
  uint present;
  vec4 sums[];
};
layout(binding = 1) buffer Results { vec4 results[]; };

layout(push_constant) uniform Arguments {
  View result;
  uint quads;
};

void main() {
  uint quad = gl_GlobalInvocationID.x;
  uint token = gl_WorkGroupID.y;
  if (present != 0 && quad < quads) results[row_start(result, token) / 4 + quad] += sums[token * quads + quad];
}
