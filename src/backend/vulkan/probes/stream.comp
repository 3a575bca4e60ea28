#version 460
// Reads a buffer as fast as memory allows: neighbouring lanes read neighbouring words, and each has 16 loads in flight.
// With no words to read, it is the cheapest dispatch there is.

#extension GL_EXT_control_flow_attributes : require

#include "params/StreamProbe.glsl"
#include "common/buffers.glsl"

BUFFER(uvec4, source);
BUFFER(uint, sink);

void main() {
  uint first = gl_WorkGroupID.x * gl_WorkGroupSize.x * LOADS + gl_LocalInvocationID.x;
  if (first >= words) return;
  uvec4 sum = uvec4(0);
  [[unroll]] for (uint i = 0; i < LOADS; ++i)
    sum += source[first + i * gl_WorkGroupSize.x];
  // Never true, but the compiler cannot know.
  if (sum.x + sum.y + sum.z + sum.w == 1) sink[0] = 1;
}
