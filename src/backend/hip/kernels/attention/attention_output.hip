// Joins the splits' results for one slab of one head of one token, and applies the gate.

#include "backend/hip/kernels/attention/joined.h"

namespace ridge::hip {

inline constexpr uint kSlabThreads = kLargestSlab / 4;
inline constexpr uint kMostShares = 8;

// A thread takes four numbers of a share of the splits. There is one share, or the most.
KERNEL(kMostShares* kSlabThreads) void attention_output(Call<params::AttentionOutput> call) {
  const auto& buffers = call.buffers;
  const auto& arguments = call.arguments;
  const auto& [heads, tile_rows, gated, gate_stride, has_sinks] = call.constants;
  const uint head = group_x(), row = group_y();
  const uint share = wave_index() / (kSlabThreads / kLanes), shares = call.threads / kSlabThreads;
  const uint own_quad = group_z() * kSlabThreads + thread_index() % kSlabThreads;
  const uint quad = min(own_quad, heads.head_size / 4 - 1);
  Float4 gate = 0;
  if (gated && share == 0)
    gate =
        array_of<Float4>(buffers.gate_sources).from((row_start(arguments.gates, row) + head * gate_stride) / 4)[quad];

  Joined joined;
  if (has_sinks && share == 0)
    joined = {.peak = kLog2E * constants_of<float>(buffers.sinks)[arguments.first_sink + head], .weight = 1};
  const NumberedSpan span = numbered_span(buffers.spans, buffers.rows, row);
  const uint query = (row - span.first_row) * heads.group + head % heads.group;
  const uint first = first_partial(heads, span, query / tile_rows, tile_rows, head / heads.group, arguments.splits);
  const Splits splits{array_of<Float4>(buffers.partials), constants_of<Float2>(buffers.statistics),
                      padded_head(heads.head_size) / 4, quad, shares * tile_rows};
  joined.add(splits, first + share * tile_rows + query % tile_rows,
             shares == 1 ? arguments.splits : ceil_div(arguments.splits - share, kMostShares));

  if (shares > 1) {
    SHARED Float4 sums[kMostShares][kSlabThreads];
    SHARED Float2 statistics[kMostShares];
    sums[share][thread_index() % kSlabThreads] = joined.sum;
    if (thread_index() % kSlabThreads == 0) statistics[share] = {joined.peak, joined.weight};
    barrier();
    if (share > 0) return;
    UNROLL(i, kMostShares - 1) joined.add(sums[i + 1][thread_index()], statistics[i + 1]);
  }
  if (own_quad > quad) return;
  const auto results = array_of<Float4>(buffers.results);
  results.from((row_start(arguments.result, row) + head * heads.head_size) / 4)[quad] =
      gated ? joined.result() * sigmoid(gate) : joined.result();
}

}  // namespace ridge::hip
