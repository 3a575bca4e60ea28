#version 460
// Adds what the CPU's experts gave, if it had any.

#include "params/AddHostSums.glsl"
#include "common/prelude.glsl"

BUFFER_BLOCK(host_sums, host_sums) {
  uint present;
  uint unused[15];  // the host writes whole cache lines of sums
  vec4 sums[];
};
BUFFER(vec4, results);

void main() {
  uint quad = gl_GlobalInvocationID.x;
  uint token = gl_WorkGroupID.y;
  if (present != 0 && quad < quads) results[row_start(result, token) / 4 + quad] += sums[token * quads + quad];
}
