// The kernels of the ops that multiply by no matrix.

#include "backend/gpu/params/batch.h"
#include "backend/hip/kernels/common/activations.h"
#include "backend/hip/kernels/common/held_row.h"
#include "backend/hip/kernels/rows/plain_row.h"

namespace ridge::hip {

// Decodes each token's row of the embedding table, if this bank holds it. A workgroup a token, a thread a block.
KERNEL(256) void embed(Call<params::Embed> call) {
  const auto& [bank, result, scale] = call.arguments;
  const uint token = uniform(array_of<params::Row>(call.buffers.rows)[group_x()].token);
  const uint tile = token / 32 - bank.tiles_before;
  if (tile >= bank.tiles) return;
  const TileReader reader = open_tile(call.buffers.bank, call.buffers.all_tables, call.constants.bank, bank, tile);
  const auto results = quads_of(call.buffers.results, result, group_x());
  for (uint first = 0; first < reader.blocks(); first += call.threads) {
    const uint block = first + thread_index();
    Float4 values[8];
    read_plain_block(call.constants, reader, call.buffers.input_scales, token % 32, block, values);
    if (block < reader.blocks())
      UNROLL(i, 8) results[block * 8 + i] = scale * values[i];
  }
}

// Copies the row of each output of the batch. A workgroup a row.
KERNEL(512) void gather(Call<params::Gather> call) {
  const auto& [source, result, width] = call.arguments;
  const uint row = array_of<params::Output>(call.buffers.outputs)[group_x()].row;
  const auto sources = quads_of(call.buffers.sources, source, row);
  const auto results = quads_of(call.buffers.results, result, group_x());
  for (uint i = thread_index(); i * 4 < width; i += call.threads) results[i] = sources[i];
}

// AddNormed of graph/ops.h. A workgroup a row.
template <bool kPair>
DEVICE void add_normed(const Call<params::AddNormed>& call) {
  struct Inputs {
    Float4 x, weight, base, second, pair_weights[2];
  };
  const auto& buffers = call.buffers;
  const auto& given = call.arguments;
  const uint quads = call.constants.quads;
  const auto weights = constants_of<Float4>(buffers.weights);
  const auto row = hold_row<3>(quads, call.threads, [&](uint quad) INLINED {
    Inputs in{.x = quads_of(buffers.sources, given.source, group_x())[quad],
              .weight = weights[quad],
              .base = quads_of(buffers.bases, given.base, group_x())[quad]};
    if (!kPair) return in;
    in.second = quads_of(buffers.seconds, given.second, group_x())[quad];
    UNROLL(i, 2) in.pair_weights[i] = weights[(i + 1) * quads + quad];
    return in;
  });
  const auto norm_factor = [&](float epsilon, auto part) INLINED {
    return inverse_sqrt(row.mean([&](const Inputs& in) INLINED { return squares_of(part(in)); }) + epsilon);
  };

  const float first = kPair ? norm_factor(given.first_epsilon, [](const Inputs& in) INLINED { return in.x; }) : 0;
  const float second =
      kPair ? norm_factor(given.second_epsilon, [](const Inputs& in) INLINED { return in.second; }) : 0;
  const auto branch = [&](const Inputs& in) INLINED {
    return kPair ? in.x * in.pair_weights[0] * first + in.second * in.pair_weights[1] * second : in.x;
  };
  const float factor = norm_factor(given.epsilon, branch);
  row.for_each([&](uint quad, const Inputs& in) INLINED {
    Float4& result = quads_of(buffers.results, given.result, group_x())[quad];
    const Float4 sum = given.scale * (in.base + branch(in) * factor * in.weight);
    result = call.constants.gated ? sum * gelu(result) : sum;
    if (call.constants.clears) quads_of(buffers.zeros, given.cleared, group_x())[quad] = 0;
  });
}

KERNEL(512) void add_normed_single(Call<params::AddNormed> call) { add_normed<false>(call); }
KERNEL(512) void add_normed_pair(Call<params::AddNormed> call) { add_normed<true>(call); }

}  // namespace ridge::hip
