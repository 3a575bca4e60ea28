// The kernels of the ops that multiply by no matrix.

#include "backend/gpu/params/batch.h"
#include "backend/hip/kernels/rows/plain_row.h"

namespace ridge::hip {

// Decodes each token's row of the embedding table, if this bank holds it. A workgroup a token, a thread a block.
KERNEL(256) void embed(Call<params::Embed> call) {
  const auto& [bank, result, scale] = call.arguments;
  const uint token = uniform(array_of<params::Row>(call.buffers.rows)[group_x()].token);
  const uint tile = token / 32 - bank.tiles_before;
  if (tile >= bank.tiles) return;
  const TileReader reader = open_tile(call.buffers.bank, call.buffers.all_tables, call.constants.bank, bank, tile);
  const auto results = array_of<Float4>(call.buffers.results).from(row_start(result, group_x()) / 4);
  for (uint first = 0; first < reader.blocks(); first += call.threads) {
    const uint block = first + thread_index();
    Float4 values[8];
    read_plain_block(call.constants, reader, call.buffers.input_scales, token % 32, block, values);
    if (block < reader.blocks())
      UNROLL(i, 8) results[block * 8 + i] = scale * values[i];
  }
}

// Copies the row of each output of the batch. A workgroup a row.
KERNEL(256) void gather(Call<params::Gather> call) {
  const auto& [source, result, width] = call.arguments;
  const uint row = array_of<params::Output>(call.buffers.outputs)[group_x()].row;
  const auto sources = array_of<Float4>(call.buffers.sources).from(row_start(source, row) / 4);
  const auto results = array_of<Float4>(call.buffers.results).from(row_start(result, group_x()) / 4);
  for (uint i = thread_index(); i * 4 < width; i += call.threads) results[i] = sources[i];
}

}  // namespace ridge::hip
