#version 460
// AddNormed of graph/ops.h. A workgroup keeps a row in registers, and all its loads come before the first reduction, so
// that a decoding step waits for memory once.

#include "params/AddNormed.glsl"
#include "common/prelude.glsl"
#include "common/reduce.glsl"

const uint TURNS = (QUADS + THREADS - 1) / THREADS;

BUFFER(vec4, weights);
BUFFER(vec4, sources);
BUFFER(vec4, seconds);
BUFFER(vec4, bases);
BUFFER(vec4, results);
BUFFER(vec4, zeros);

uint own_quad(uint turn) { return min(turn * THREADS + thread_index(), QUADS - 1); }
bool has_quad(uint turn) { return QUADS % THREADS == 0 || turn * THREADS + thread_index() < QUADS; }
uint at(View view, uint turn) { return row_start(view, gl_WorkGroupID.x) / 4 + own_quad(turn); }
float squares_of(vec4 x, uint turn) { return has_quad(turn) ? dot(x, x) : 0; }
float norm_factor(float squares, float added) { return inversesqrt(workgroup_sum(squares) / (QUADS * 4) + added); }

void main() {
  vec4 x[TURNS], y[TURNS], weight[TURNS], sum[TURNS];
  vec2 squares = vec2(0);
  UNROLL(i, TURNS) {
    x[i] = sources[at(source, i)];
    if (PAIR) y[i] = seconds[at(second, i)];
    weight[i] = weights[own_quad(i)];
    sum[i] = bases[at(base, i)];
  }
  UNROLL(i, TURNS) squares.x += squares_of(x[i], i);
  if (PAIR) {
    UNROLL(i, TURNS) {
      squares.y += squares_of(y[i], i);
      x[i] *= weights[QUADS + own_quad(i)];
      y[i] *= weights[2 * QUADS + own_quad(i)];
    }
    float first_factor = norm_factor(squares.x, first_epsilon);
    float second_factor = norm_factor(squares.y, second_epsilon);
    squares.x = 0;
    UNROLL(i, TURNS) {
      x[i] = x[i] * first_factor + y[i] * second_factor;
      squares.x += squares_of(x[i], i);
    }
  }
  float factor = norm_factor(squares.x, epsilon);
  UNROLL(i, TURNS) {
    if (!has_quad(i)) continue;
    vec4 value = scale * (sum[i] + x[i] * factor * weight[i]);
    if (GATED) {
      vec4 gate = results[at(result, i)];
      UNROLL(j, 4) value[j] *= gelu(gate[j]);
    }
    results[at(result, i)] = value;
    if (CLEARS) zeros[at(cleared, i)] = vec4(0);
  }
}
