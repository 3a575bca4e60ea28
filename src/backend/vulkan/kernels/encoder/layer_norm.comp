#version 460
// LayerNorm of graph/ops.h. A workgroup keeps a row in registers.

#include "params/LayerNorm.glsl"
#include "common/prelude.glsl"
#include "common/reduce.glsl"

const uint TURNS = (QUADS + THREADS - 1) / THREADS;

BUFFER(vec4, weights);
BUFFER(vec4, sources);
BUFFER(vec4, branches);
BUFFER(vec4, results);

uint own_quad(uint turn) { return turn * THREADS + thread_index(); }
uint at(View view, uint turn) { return row_start(view, gl_WorkGroupID.y) / 4 + own_quad(turn); }

void main() {
  vec4 x[TURNS];
  float sum = 0;
  UNROLL(i, TURNS) {
    if (own_quad(i) >= QUADS) continue;
    x[i] = sources[at(source, i)];
    if (HAS_BRANCH) x[i] += branches[at(branch, i)];
    if (KEEPS_SUM) sources[at(source, i)] = x[i];
    sum += total(x[i]);
  }
  float mean = workgroup_sum(sum) / (QUADS * 4);
  float squares = 0;
  UNROLL(i, TURNS)
    if (own_quad(i) < QUADS) squares += dot(x[i] - mean, x[i] - mean);
  float factor = inversesqrt(workgroup_sum(squares) / (QUADS * 4) + epsilon);
  UNROLL(i, TURNS) {
    if (own_quad(i) >= QUADS) continue;
    results[at(result, i)] = (x[i] - mean) * factor * weights[own_quad(i)] + weights[QUADS + own_quad(i)];
  }
}
