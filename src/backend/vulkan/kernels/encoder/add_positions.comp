#version 460
// AddPositions of graph/ops.h. A workgroup a row.

#include "params/AddPositions.glsl"
#include "common/prelude.glsl"
#include "common/batch.glsl"
#include "common/reduce.glsl"

BUFFER(Span, spans);
BUFFER(Row, rows);
BUFFER(vec4, positions);
BUFFER(vec4, types);
BUFFER(vec4, results);

bool follows_separator(uint first_row, uint row) {
  float found = 0;
  for (uint before = first_row + thread_index(); before < row; before += THREADS)
    if (rows[before].token == separator) found = 1;
  return workgroup_max(found) > 0;
}

void main() {
  uint row = gl_WorkGroupID.y;
  uint first_row = spans[rows[row].span].first_row;
  uint type = 0;
  if (HAS_SEPARATOR) type = uint(follows_separator(first_row, row));
  for (uint quad = thread_index(); quad < QUADS; quad += THREADS) {
    vec4 added = types[type * QUADS + quad];
    if (PLACES > 0) added += positions[min(row - first_row, PLACES - 1) * QUADS + quad];
    results[row_start(result, row) / 4 + quad] += added;
  }
}
