#version 460
// Finds the int8 scale of each of a bank's rows, as expand.comp will rotate it. A workgroup takes a tile; eight lanes
// take a row, a block each.

#include "params/MeasureRows.glsl"
#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "project/rotation.glsl"

BUFFER(float, scales);
#include "common/code_tables.glsl"

// Short of 127, since expand.comp rotates in f16.
const float PEAK = 126;

void main() {
  load_code_tables();
  uint tile = gl_WorkGroupID.y;
  uint row = thread_index() / 8;
  uint lane = thread_index() % 8;
  float peak = 0;
  for (uint block = lane; block < UNITS * 8; block += 8) {
    vec4 values[8];
    WITH_WEIGHTS(bank, tile, row, read_block(weights, block, values));
    if (BLOCKS % 8 != 0 && block >= BLOCKS)
      UNROLL(i, 8) values[i] = vec4(0);
    if (!PREROTATED) rotate(values, lane, rotation_run(COLUMNS), false);
    UNROLL(i, 8) peak = max(peak, largest(abs(values[i])));
  }
  peak = cluster_max(peak, 8);
  if (lane == 0) scales[tile * 32 + row] = peak / (PEAK * rotation_growth(COLUMNS, PREROTATED));
}
