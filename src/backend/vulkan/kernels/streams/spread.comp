#version 460
// Adds a branch to one stream of one token, or starts the stream from it, and normalises the result.

#include "params/Spread.glsl"
#include "common/prelude.glsl"
#include "common/reduce.glsl"

const uint TURNS = (QUADS + THREADS - 1) / THREADS;

BUFFER(vec4, streams);
BUFFER(vec4, branches);
BUFFER(float, strengths);
BUFFER(vec4, norm_weights);
BUFFER(vec4, results);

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
