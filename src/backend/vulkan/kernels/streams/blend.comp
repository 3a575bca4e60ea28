#version 460
// Sums the gated streams, and clears the branch. A thread takes four values of each stream.

#include "common/prelude.glsl"

layout(constant_id = 2) const uint QUADS = 1;  // of a stream
layout(constant_id = 3) const uint STREAMS = 4;

layout(binding = 0) readonly buffer Streams { vec4 streams[]; };
layout(binding = 1) readonly buffer Gates { vec4 gates[]; };
layout(binding = 2) writeonly buffer Branches { vec4 branches[]; };
layout(binding = 3) writeonly buffer Results { vec4 results[]; };

layout(push_constant) uniform Arguments {
  View stream;
  View gate;
  View branch;
  View result;
};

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
