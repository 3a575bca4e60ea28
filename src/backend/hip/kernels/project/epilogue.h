#pragma once

// Finishes a product: its bias, and then the residual or the gate.

#include "backend/gpu/params/project.h"
#include "backend/hip/kernels/common/prelude.h"

namespace ridge::hip {

using params::Finish;

struct Epilogue {
  params::EpilogueConstants constants;
  Array<float> results;
  Array<const float> biases;

  DEVICE bool interleaved() const { return constants.finish == Finish::GateInterleaved; }
  DEVICE bool reads_result() const { return constants.finish == Finish::Add || constants.finish == Finish::GateStored; }

  // With interleaved gates, only a tile's first 16 rows have a column in the result.
  DEVICE bool has_result(uint row) const { return !interleaved() || row % 32 < 16; }
  DEVICE uint result_column(uint row) const { return interleaved() ? row / 32 * 16 + row % 16 : row; }

  DEVICE float gated(float gate, float value) const {
    if (!constants.clamped) return (constants.gelu ? gelu(gate) : silu(gate)) * value;
    gate = min(gate, 7);
    return gate * sigmoid(1.702F * gate) * (clamp(value, -7, 7) + 1);
  }

  // `partner` is the product of the row 16 further on, and `stored` the result so far.
  DEVICE float finished(uint row, float product, float partner, float stored) const {
    if (constants.biased) {
      product += biases[row];
      if (interleaved()) partner += biases[row + 16];
    }
    if (constants.finish == Finish::Store) return product;
    if (constants.finish == Finish::Add) return product + stored;
    return gated(interleaved() ? product : stored, interleaved() ? partner : product);
  }

  // `start` is that of the token's row in the results.
  DEVICE void finish_one(uint start, uint row, float product, float partner) const {
    float& result = results[start + result_column(row)];
    result = finished(row, product, partner, reads_result() ? result : 0);
  }
};

// Each expert has a `first_bias` of its own.
DEVICE Epilogue epilogue_of(const params::EpilogueConstants& constants, const params::ProductBuffers& buffers,
                            uint first_bias = 0) {
  return {constants, array_of<float>(buffers.results), constants_of<float>(buffers.biases).from(first_bias)};
}

}  // namespace ridge::hip
