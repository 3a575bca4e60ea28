#version 460
// Adds to each token the results of its routes, weighted, in the order of their ranks.

#include "params/Combine.glsl"
#include "common/prelude.glsl"

BUFFER(Route, routes);
BUFFER(uint, route_rows);
BUFFER(vec4, parts);
BUFFER(vec4, results);

void main() {
  uint quad = gl_GlobalInvocationID.x;
  uint token = gl_WorkGroupID.y;
  if (quad >= quads) return;
  vec4 sum = vec4(0);
  UNROLL(i, ROUTES) {
    uint row = route_rows[token * ROUTES + i];
    if (row != ABSENT) sum += routes[token * ROUTES + i].weight * parts[row_start(part, row) / 4 + quad];
  }
  results[row_start(result, token) / 4 + quad] += sum;
}
