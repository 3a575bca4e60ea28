// The chunked form of the delta rule, on matrix units. With g the running sum of log decays within a chunk, and S the
// state before it:
//
//   (I + diag(beta) A) U = diag(beta) (V - diag(e^g) K S)     A[i][j] = e^(g[i] - g[j]) k[i].k[j] for j < i
//   O = diag(e^g) Q S + P U                                   P[i][j] = e^(g[i] - g[j]) q[i].k[j] for j <= i
//   S = e^g[last] S + W' U                                    W[j] = e^(g[last] - g[j]) k[j]
//
// U is found for the chunk's early tokens and then for its late ones. So only the two blocks on the diagonal are
// inverted, each into T = (I + diag(beta) A)^-1 diag(beta).

#include "backend/hip/kernels/common/matrix.h"

#if HAS_MATRICES

#include "backend/hip/kernels/delta/prepare.h"
#include "backend/hip/kernels/delta/scan.h"

namespace ridge::hip {

KERNEL(256) void delta_prepare_64(Call<params::DeltaPrepare> call) { Preparation<64>(call).run(); }
KERNEL(256) void delta_prepare_128(Call<params::DeltaPrepare> call) { Preparation<128>(call).run(); }
KERNEL(kScanThreads) void delta_scan_64(Call<params::DeltaScan> call) { Scan<64>(call).run(); }
KERNEL(kScanThreads) void delta_scan_128(Call<params::DeltaScan> call) { Scan<128>(call).run(); }

// The gated norm after the scan, whose waves each see only part of a head. A wave takes four heads of a row or two.
KERNEL(256) void delta_output(Call<params::DeltaOutput> call) {
  constexpr uint kOwn = 4;
  const params::ChunkBuffers& buffers = call.buffers.chunks;
  const Layer layer{call.constants, buffers.layer, call.arguments};
  const uint heads = layer.shape.value_heads;
  const uint first = (group_x() * call.threads / kLanes + wave_index()) * kOwn;
  const uint items = call.arguments.batch_rows * heads;
  GatedNorm norms[kOwn];
  Float4 answers[kOwn];
  UNROLL(i, kOwn) {
    const uint item = min(first + i, items - 1), row = item / heads;
    norms[i] = GatedNorm(layer, row, item % heads);
    const uint span_index = constants_of<params::Row>(call.buffers.rows)[row].span;
    const params::Span span = layer.span(span_index);
    const uint token = row - span.first_row;
    const uint record = record_of(layer, span_index, span, token / kChunk, item % heads);
    answers[i] =
        values_of(layer, buffers, record).as<Float4>()[value_index(token % kChunk, 4 * GatedNorm::own_quad(layer)) / 4];
  }
  UNROLL(i, kOwn) {
    if (const uint item = first + i; item < items) norms[i].store(layer, item / heads, item % heads, answers[i]);
  }
}

}  // namespace ridge::hip

#endif
