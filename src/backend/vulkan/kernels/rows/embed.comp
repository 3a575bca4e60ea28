#version 460
// Decodes each token's row of the embedding table, if this bank holds it. A workgroup a token, a thread a block.

#include "params/Embed.glsl"
#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "common/batch.glsl"
#include "rows/plain_row.glsl"

BUFFER(Row, rows);
BUFFER(vec4, results);

void main() {
  uint token = rows[gl_WorkGroupID.x].token;
  uint tile = token / 32 - bank.tiles_before;
  if (tile >= bank.tiles) return;
  load_code_tables();
  for (uint block = thread_index(); block < BLOCKS; block += THREADS) {
    vec4 values[8];
    read_plain_block(bank, tile, token % 32, block, values);
    UNROLL(i, 8) results[row_start(result, gl_WorkGroupID.x) / 4 + block * 8 + i] = scale * values[i];
  }
}
