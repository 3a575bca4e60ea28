// The kernels of an encoder's ops, but for its attention. graph/ops.h describes each.

#include "backend/gpu/params/encoder.h"
#include "backend/hip/kernels/common/activations.h"
#include "backend/hip/kernels/common/held_row.h"

namespace ridge::hip {

DEVICE bool follows_separator(const Call<params::AddPositions>& call, uint first_row, uint row) {
  float found = 0;
  for (uint before = first_row + thread_index(); before < row; before += call.threads)
    if (array_of<params::Row>(call.buffers.rows)[before].token == call.arguments.separator) found = 1;
  return workgroup_max(found, call.threads) > 0;
}

// A workgroup a row.
KERNEL(128) void add_positions(Call<params::AddPositions> call) {
  const auto& [quads, places, has_separator] = call.constants;
  const uint row = group_y();
  const uint first_row = span_of_row(call.buffers.spans, call.buffers.rows, row).first_row;
  const uint type = has_separator && follows_separator(call, first_row, row);
  for (uint quad = thread_index(); quad < quads; quad += call.threads) {
    Float4 added = constants_of<Float4>(call.buffers.types)[type * quads + quad];
    if (places > 0)
      added += constants_of<Float4>(call.buffers.positions)[min(row - first_row, places - 1) * quads + quad];
    quads_of(call.buffers.results, call.arguments.result, row)[quad] += added;
  }
}

// A workgroup a row.
KERNEL(256) void layer_norm(Call<params::LayerNorm> call) {
  struct Inputs {
    Float4 source, branch;

    DEVICE Float4 sum() const { return source + branch; }
  };
  const auto& form = call.constants;
  const auto& given = call.arguments;
  const auto sources = quads_of(call.buffers.sources, given.source, group_y());
  const auto row = hold_row<2>(form.quads, call.threads, [&](uint quad) INLINED {
    return Inputs{sources[quad],
                  form.has_branch ? quads_of(call.buffers.branches, given.branch, group_y())[quad] : Float4(0)};
  });
  const float mean = row.mean([](const Inputs& in) INLINED { return total(in.sum()); });
  const float variance = row.mean([&](const Inputs& in) INLINED { return squares_of(in.sum() - mean); });
  const float factor = inverse_sqrt(variance + given.epsilon);
  const auto weights = constants_of<Float4>(call.buffers.weights);
  row.for_each([&](uint quad, const Inputs& in) INLINED {
    if (form.keeps_sum) sources[quad] = in.sum();
    quads_of(call.buffers.results, given.result, group_y())[quad] =
        (in.sum() - mean) * factor * weights[quad] + weights[form.quads + quad];
  });
}

// With formula 7.1.26 of Abramowitz and Stegun for erf, which is off by less than 2e-7.
DEVICE float erf_gelu(float x) {
  const float t = 1 / (1 + 0.3275911F * 0.70710678F * abs(x));
  const float series =
      t * (0.254829592F + t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
  return 0.5F * (x + abs(x) - abs(x) * series * exp(-0.5F * x * x));
}

// A thread takes four values, in place.
KERNEL(128) void activate(Call<params::Activate> call) {
  const uint quad = group_x() * call.threads + thread_index();
  if (quad >= call.arguments.quads) return;
  Float4& result = quads_of(call.buffers.results, call.arguments.result, group_y())[quad];
  const Float4 x = result;
  switch (call.constants.curve) {
    case params::Curve::ErfGelu:
      result = {erf_gelu(x.x), erf_gelu(x.y), erf_gelu(x.z), erf_gelu(x.w)};
      break;
    case params::Curve::TanhGelu:
      result = gelu(x);
      break;
    case params::Curve::Tanh:
      result = 2 * sigmoid(2 * x) - 1;
      break;
  }
}

// A workgroup takes kMeanQuads quads of one output, and its threads share out the span's rows.
KERNEL(256) void mean(Call<params::Mean> call) {
  using params::kMeanQuads;
  SHARED Float4 sums[256];
  const auto& [source, result, quads] = call.arguments;
  const uint last_row = constants_of<params::Output>(call.buffers.outputs)[group_y()].row;
  const params::Span span = span_of_row(call.buffers.spans, call.buffers.rows, last_row);
  const uint shares = call.threads / kMeanQuads;
  const uint share = thread_index() / kMeanQuads;
  const uint quad = group_x() * kMeanQuads + thread_index() % kMeanQuads;
  Float4 sum = 0;
  for (uint row = share; row < span.rows && quad < quads; row += shares)
    sum += quads_of(call.buffers.sources, source, span.first_row + row)[quad];
  sums[thread_index()] = sum;
  barrier();
  if (share > 0 || quad >= quads) return;
  for (uint other = 1; other < shares; ++other) sum += sums[other * kMeanQuads + thread_index()];
  quads_of(call.buffers.results, result, group_y())[quad] = sum / float(span.rows);
}

}  // namespace ridge::hip
