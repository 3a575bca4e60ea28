#version 460
// Decodes each token's row of the embedding table, if this bank holds it. A workgroup a token, a thread a block.

#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "common/batch.glsl"
#include "project/rotation.glsl"

layout(constant_id = 7) const bool PREROTATED = false;
layout(constant_id = 8) const bool SCALED = false;

layout(binding = 1) readonly buffer Rows { Row rows[]; };
layout(binding = 2) writeonly buffer Results { vec4 results[]; };
layout(binding = 3) readonly buffer InputScales { vec4 input_scales[]; };
#define TABLES_BINDING 4
#include "common/code_tables.glsl"

layout(push_constant) uniform Arguments {
  Bank bank;
  View result;
};

void main() {
  uint token = rows[gl_WorkGroupID.x].token;
  uint tile = token / 32 - bank.tiles_before;
  if (tile >= bank.tiles) return;
  load_code_tables();
  for (uint block = thread_index(); block < BLOCKS; block += THREADS) {
    vec4 values[8];
    WITH_WEIGHTS(bank, tile, token % 32, read_block(weights, block, values));
    if (PREROTATED) {
      apply_signs(values, SECOND_SIGNS, block % 8, false);
      hadamard(values, block % 8, 256, false);
      apply_signs(values, FIRST_SIGNS, block % 8, false);
      UNROLL(i, 8) values[i] /= 16;
    }
    if (SCALED)
      UNROLL(i, 8) values[i] /= input_scales[min(block * 8 + i, COLUMNS / 4 - 1)];
    UNROLL(i, 8) results[row_start(result, gl_WorkGroupID.x) / 4 + block * 8 + i] = values[i];
  }
}
