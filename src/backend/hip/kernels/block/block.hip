// The kernels that only a block drafter has.

#include "backend/gpu/params/block.h"
#include "backend/hip/kernels/common/activations.h"
#include "backend/hip/kernels/common/reduce.h"

namespace ridge::hip {

// Copies a hidden state, or the mean of its streams. A thread takes four values of a row.
KERNEL(256) void tap(Call<params::Tap> call) {
  const auto& [source, result, quads, streams] = call.arguments;
  const uint quad = group_x() * call.threads + thread_index();
  if (quad >= quads) return;
  Float4 sum = 0;
  for (uint stream = 0; stream < streams; ++stream)
    sum += quads_of(call.buffers.sources, source, group_y())[stream * quads + quad];
  quads_of(call.buffers.results, result, group_y())[quad] = sum / float(streams);
}

DEVICE float norm_factor(const Call<params::BlockConvolution>& call, uint row) {
  const auto sources = quads_of(call.buffers.sources, call.arguments.source, row);
  float squares = 0;
#pragma unroll 4
  for (uint quad = thread_index(); quad < call.constants.columns / 4; quad += call.threads)
    squares += squares_of(sources[quad]);
  return inverse_sqrt(workgroup_sum(squares, call.threads) / call.constants.columns + call.arguments.epsilon);
}

// BlockConvolution of graph/ops.h. A thread takes one value. Every workgroup measures the rows that it normalises,
// which costs less than a dispatch for that.
KERNEL(256) void convolve(Call<params::BlockConvolution> call) {
  const auto& [columns, taps, group, normed, adds] = call.constants;
  const auto& buffers = call.buffers;
  const uint row = group_y();
  const uint place = row - span_of_row(buffers.spans, buffers.rows, row).first_row;
  const uint own = group_x() * call.threads + thread_index();
  const uint column = min(own, columns - 1);
  const auto weights = constants_of<float>(buffers.weights);
  const auto changes = floats_of(buffers.changes, call.arguments.change, row);

  float sum = 0;
  for (uint back = 0; back < min(taps, place + 1); ++back) {
    const float weight = weights[back * columns + column] + changes[back * (columns / group) + column / group];
    const float term = weight * floats_of(buffers.sources, call.arguments.source, row - back)[column];
    sum += normed ? term * norm_factor(call, row - back) : term;
  }
  if (own >= columns) return;
  if (normed) sum *= weights[taps * columns + column];
  float& result = floats_of(buffers.results, call.arguments.result, row)[column];
  result = adds ? result + sum : sum;
}

// ChainLink of graph/ops.h. A thread takes four of a span's logits; the last may reach into the row's padding.
KERNEL(256) void chain_link(Call<params::ChainLink> call) {
  const auto& [logit, bias, result, columns, first_row, draft, cap] = call.arguments;
  const uint span = group_y();
  const uint quad = group_x() * call.threads + thread_index();
  if (quad * 4 >= columns) return;
  const uint first = constants_of<params::Span>(call.buffers.spans)[span].first_row;
  Float4& logits = quads_of(call.buffers.logits, logit, first + first_row + draft)[quad];
  Float4 x = logits;
  const Float4 biases = quads_of(call.buffers.biases, bias, draft == 0 ? first : span)[quad];
  if (cap > 0)
    UNROLL(i, 4) x[i] = soft_cap(x[i], cap);
  quads_of(call.buffers.results, result, span)[quad] = logits = x + biases;
}

}  // namespace ridge::hip
