#version 460
// The logits of an output's listed tokens, if this bank holds their rows. A workgroup a token, a thread a block.

#include "params/ScoreListed.glsl"
#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "common/batch.glsl"
#include "common/reduce.glsl"
#include "rows/plain_row.glsl"

BUFFER(Output, outputs);
BUFFER(uint, listed);
BUFFER(vec4, sources);
BUFFER(vec4, norm_weights);
BUFFER(float, results);

void main() {
  uint row = gl_WorkGroupID.y;
  uint place = row_start(result, row) + gl_WorkGroupID.x;
  if (gl_WorkGroupID.x >= outputs[row].listed) {
    if (thread_index() == 0) results[place] = uintBitsToFloat(0xFF800000);
    return;
  }
  uint token = listed[row * MAX_LISTED + gl_WorkGroupID.x];
  uint tile = token / 32 - bank.tiles_before;
  if (tile >= bank.tiles) return;
  load_code_tables();

  float product = 0;
  float squares = 0;
  for (uint block = thread_index(); block < BLOCKS; block += THREADS) {
    vec4 values[8];
    read_plain_block(bank, tile, token % 32, block, values);
    UNROLL(i, 8) {
      uint quad = block * 8 + i;
      if (COLUMNS % 32 != 0 && quad * 4 >= COLUMNS) continue;
      vec4 x = sources[row_start(source, row) / 4 + quad];
      product += dot(values[i], x * norm_weights[quad]);
      squares += dot(x, x);
    }
  }
  product = workgroup_sum(product);
  if (normed) product *= inversesqrt(workgroup_sum(squares) / COLUMNS + epsilon);
  if (thread_index() == 0) results[place] = product;
}
