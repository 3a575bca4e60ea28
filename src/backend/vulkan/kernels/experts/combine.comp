#version 460
// Adds to each token the results of its routes, weighted, in the order of their ranks.

#include "common/prelude.glsl"
#include "experts/routes.glsl"

layout(constant_id = 2) const uint ROUTES = 9;

layout(binding = 0) readonly buffer Routes { Route routes[]; };
layout(binding = 1) readonly buffer RouteRows { uint route_rows[]; };
layout(binding = 2) readonly buffer Parts { vec4 parts[]; };
layout(binding = 3) buffer Results { vec4 results[]; };

layout(push_constant) uniform Arguments {
  View part;
  View result;
  uint quads;
};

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
