// The kernels that only a draft head has.

#include "backend/gpu/params/batch.h"
#include "backend/gpu/params/draft.h"
#include "backend/hip/kernels/common/activations.h"
#include "backend/hip/kernels/common/held_row.h"
#include "backend/hip/kernels/rows/plain_row.h"

namespace ridge::hip {

// Puts a token's normalised embedding beside the normalised result for the token before it. `hidden` is one stream of
// that result, and counts as zeros unless it `exists`.
DEVICE void join_stream(const Call<params::Join>& call, Array<const Float4> hidden, bool exists) {
  struct Inputs {
    Float4 embedded, hidden, weights[3];
  };
  const auto& given = call.arguments;
  const uint quads = call.constants.quads;
  const uint stream = group_y() * quads;
  const auto weights = constants_of<Float4>(call.buffers.norm_weights);
  const auto row = hold_row<3>(quads, call.threads, [&](uint quad) INLINED {
    return Inputs{quads_of(call.buffers.embedded_sources, given.embedded, group_x())[quad],
                  exists ? hidden[quad] : Float4(0),
                  {weights[quad], weights[quads + quad], weights[2 * quads + stream + quad]}};
  });
  const float embedded = row.mean([](const Inputs& in) INLINED { return squares_of(in.embedded); });
  const float weighted = row.mean([](const Inputs& in) INLINED { return squares_of(in.hidden * in.weights[1]); });
  float own = 1;
  if (call.constants.own_norm)
    own = inverse_sqrt(row.mean([](const Inputs& in) INLINED { return squares_of(in.hidden); }) + given.own_epsilon);
  const float embedded_factor = inverse_sqrt(embedded + given.embedding_epsilon);
  const float hidden_factor = own * inverse_sqrt(weighted * own * own + given.hidden_epsilon);
  const auto results = quads_of(call.buffers.results, given.result, group_x()).from(2 * stream);
  row.for_each([&](uint quad, const Inputs& in) INLINED {
    results[quad] = in.embedded * embedded_factor * in.weights[0];
    results[quads + quad] = in.hidden * hidden_factor * in.weights[1] * in.weights[2];
  });
}

// A workgroup takes one stream of a row, or of a span if it only moves the slot on. That of a span's first row reads
// the slot, so it is also the one to move it on.
KERNEL(512) void join(Call<params::Join> call) {
  const auto& [quads, joins, moves_slot, from_draft, own_norm] = call.constants;
  const uint row = group_x();
  const uint span_index = joins ? constants_of<params::Row>(call.buffers.rows)[row].span : group_x();
  const params::Span span = constants_of<params::Span>(call.buffers.spans)[span_index];
  const auto slot = array_of<Float4>(call.buffers.slots).from((span.slot * call.groups_y + group_y()) * quads);
  const auto hidden = [&](uint of_row) INLINED {
    return quads_of(call.buffers.hidden_sources, call.arguments.hidden, of_row).from(group_y() * quads);
  };
  if (joins) {
    const bool from_slot = !from_draft && row == span.first_row;
    join_stream(call, from_slot ? slot.as<const Float4>() : hidden(from_draft ? row : row - 1),
                !from_slot || span.position != 0);
  }
  if (!moves_slot || (joins && row != span.first_row)) return;
  for (uint quad = thread_index(); quad < quads; quad += call.threads)
    slot[quad] = hidden(span.first_row + span.rows - 1)[quad];
}

// The logits of an output's listed tokens, if this bank holds their rows. A workgroup a token, a thread a block.
KERNEL(256) void score(Call<params::ScoreListed> call) {
  const auto& buffers = call.buffers;
  const auto& [bank, source, result, normed, epsilon] = call.arguments;
  const uint row = group_y();
  float& logit = floats_of(buffers.results, result, row)[group_x()];
  if (group_x() >= constants_of<params::Output>(buffers.outputs)[row].listed) {
    if (thread_index() == 0) logit = -__builtin_inff();
    return;
  }
  const uint token = constants_of<uint>(buffers.listed)[row * params::kMaxListed + group_x()];
  const uint tile = token / 32 - bank.tiles_before;
  if (tile >= bank.tiles) return;
  const TileReader reader = open_tile(buffers.bank, buffers.all_tables, call.constants.bank, bank, tile);
  const uint columns = call.constants.bank.columns;

  float product = 0;
  float squares = 0;
  for (uint first = 0; first < reader.blocks(); first += call.threads) {
    const uint block = first + thread_index();
    Float4 values[8];
    read_plain_block(call.constants, reader, buffers.input_scales, token % 32, block, values);
    UNROLL(i, 8) {
      const uint quad = min(block * 8 + i, columns / 4 - 1);
      const Float4 x = quads_of(buffers.sources, source, row)[quad];
      const float term = dot(values[i], x * constants_of<Float4>(buffers.norm_weights)[quad]);
      product += quad == block * 8 + i ? term : 0;
      squares += quad == block * 8 + i ? squares_of(x) : 0;
    }
  }
  product = workgroup_sum(product, call.threads);
  if (normed) product *= inverse_sqrt(workgroup_sum(squares, call.threads) / columns + epsilon);
  if (thread_index() == 0) logit = product;
}

}  // namespace ridge::hip
