#version 460
// Joins the splits' results for one head of one token, and applies the gate. A thread takes four values.

#include "params/SparseOutput.glsl"
#include "common/prelude.glsl"
#include "common/reduce.glsl"
#include "sparse/layout.glsl"

BUFFER(vec4, partials);
BUFFER(vec2, statistics);
BUFFER(vec4, sources);
BUFFER(vec4, results);

const uint TOGETHER = 8;  // splits whose loads wait together

shared float factors[THREADS];  // there are no more splits than threads

void main() {
  uint head = gl_WorkGroupID.x;
  uint row = first_row + gl_WorkGroupID.y;
  uint first = first_partial(gl_WorkGroupID.y, head / GROUP, 0) + head % GROUP;
  uint quad = thread_index();
  vec2 own = quad < splits ? statistics[first + quad * SPARSE_ROWS] : vec2(-1e30, 0);
  float factor = exp2(own.x - workgroup_max(own.x));
  factors[quad] = factor / workgroup_sum(factor * own.y);
  barrier();
  if (quad * 4 >= HEAD_SIZE) return;

  vec4 gate = sigmoid(sources[(row_start(query, row) + (head * 2 + 1) * HEAD_SIZE) / 4 + quad]);
  vec4 sum = vec4(0);
  [[dont_unroll]] for (uint split = 0; split < splits; split += TOGETHER) {
    UNROLL(i, TOGETHER)
      sum += factors[split + i] * partials[(first + min(split + i, splits - 1) * SPARSE_ROWS) * (PADDED / 4) + quad];
  }
  results[(row_start(result, row) + head * HEAD_SIZE) / 4 + quad] = sum * gate;
}
