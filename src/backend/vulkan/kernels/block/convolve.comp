#version 460
// BlockConvolution of graph/ops.h. A thread takes one value. Every workgroup measures the rows that it normalises,
// which costs less than a dispatch for that.

#include "params/BlockConvolution.glsl"
#include "common/prelude.glsl"
#include "common/batch.glsl"
#include "common/reduce.glsl"
#include "common/store_rounded.glsl"

BUFFER(Span, spans);
BUFFER(Row, rows);
BUFFER(float, sources);
BUFFER_AS(sources, vec4, source_quads);
BUFFER(float, changes);
BUFFER(float, weights);
BUFFER(float, results);

float norm_factor(uint row) {
  float squares = 0;
  for (uint quad = thread_index(); quad < COLUMNS / 4; quad += THREADS) {
    vec4 x = source_quads[row_start(source, row) / 4 + quad];
    squares += dot(x, x);
  }
  return inversesqrt(workgroup_sum(squares) / COLUMNS + epsilon);
}

void main() {
  uint row = gl_WorkGroupID.y;
  uint place = row - spans[rows[row].span].first_row;
  bool busy = gl_WorkGroupID.x * THREADS + thread_index() < COLUMNS;
  uint column = min(gl_WorkGroupID.x * THREADS + thread_index(), COLUMNS - 1);

  float sum = 0;
  for (uint back = 0; back < min(TAPS, place + 1); ++back) {
    float change_of_group = changes[row_start(change, row) + back * (COLUMNS / GROUP) + column / GROUP];
    float term = (weights[back * COLUMNS + column] + change_of_group) * sources[row_start(source, row - back) + column];
    sum += NORMED ? term * norm_factor(row - back) : term;
  }
  if (NORMED) sum *= weights[TAPS * COLUMNS + column];
  if (ADDS && busy) sum += results[row_start(result, row) + column];
  if (busy) results[row_start(result, row) + column] = sum;
  if (rounds()) store_rounded(row, column, sum, next_weight_of(column), busy);
}
