#version 460
// Adds a branch to one stream of one token, or starts the stream from it, and normalises the result.

#include "common/prelude.glsl"
#include "common/reduce.glsl"

layout(constant_id = 2) const uint QUADS = 1;  // of a stream
layout(constant_id = 3) const bool BRANCH = true;
layout(constant_id = 4) const bool STRENGTHS = true;
layout(constant_id = 5) const bool NORM = true;
const uint TURNS = (QUADS + THREADS - 1) / THREADS;

layout(binding = 0) buffer Streams { vec4 streams[]; };
layout(binding = 1) readonly buffer Branches { vec4 branches[]; };
layout(binding = 2) readonly buffer Strengths { float strengths[]; };
layout(binding = 3) readonly buffer NormWeights { vec4 norm_weights[]; };
layout(binding = 4) writeonly buffer Results { vec4 results[]; };

layout(push_constant) uniform Arguments {
  View stream;
  View branch;
  View strength;
  View result;
  float epsilon;
};

void main() {
  uint first = gl_WorkGroupID.x * QUADS;
  uint row = gl_WorkGroupID.y;
  uint start = row_start(stream, row) / 4 + first;
  float gain = STRENGTHS ? 2 * sigmoid(strengths[row_start(strength, row) + gl_WorkGroupID.x]) : 1;
  vec4 own[TURNS], weights[TURNS];
  UNROLL(i, TURNS) {
    uint quad = min(i * THREADS + thread_index(), QUADS - 1);
    own[i] = BRANCH && !STRENGTHS ? vec4(0) : streams[start + quad];
    if (BRANCH) own[i] += gain * branches[row_start(branch, row) / 4 + quad];
    if (NORM) weights[i] = norm_weights[first + quad];
  }
  float squares = 0;
  UNROLL(i, TURNS) {
    uint quad = i * THREADS + thread_index();
    if (quad >= QUADS) continue;
    if (BRANCH) streams[start + quad] = own[i];
    squares += dot(own[i], own[i]);
  }
  if (!NORM) return;
  float factor = inversesqrt(workgroup_sum(squares) / (4 * QUADS) + epsilon);
  UNROLL(i, TURNS) {
    uint quad = i * THREADS + thread_index();
    if (quad < QUADS) results[row_start(result, row) / 4 + first + quad] = own[i] * factor * weights[i];
  }
}
