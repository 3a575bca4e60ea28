#version 460
// Activate of graph/ops.h. A thread takes four values, in place.

#include "params/Activate.glsl"
#include "common/prelude.glsl"

BUFFER(vec4, results);

// With formula 7.1.26 of Abramowitz and Stegun for erf, which is off by less than 2e-7.
vec4 erf_gelu(vec4 x) {
  vec4 t = 1 / (1 + 0.3275911 * 0.70710678 * abs(x));
  vec4 series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return 0.5 * (x + abs(x) - abs(x) * series * exp(-0.5 * x * x));
}

void main() {
  if (gl_GlobalInvocationID.x >= quads) return;
  uint at = row_start(result, gl_WorkGroupID.y) / 4 + gl_GlobalInvocationID.x;
  vec4 x = results[at];
  if (CURVE == ERF_GELU) x = erf_gelu(x);
  if (CURVE == TANH_GELU)
    UNROLL(i, 4) x[i] = gelu(x[i]);
  if (CURVE == TANH) x = 2 * sigmoid(2 * x) - 1;
  results[at] = x;
}
