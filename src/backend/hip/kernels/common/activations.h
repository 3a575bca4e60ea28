#pragma once

// What the kernels that work on rows of activations share.

#include "backend/gpu/params/batch.h"
#include "backend/hip/kernels/common/prelude.h"

namespace ridge::hip {

template <params::Access kAccess>
DEVICE auto floats_of(params::Buffer<kAccess> buffer, params::View view, uint row) {
  return array_of<float>(buffer).from(row_start(view, row));
}

template <params::Access kAccess>
DEVICE auto quads_of(params::Buffer<kAccess> buffer, params::View view, uint row) {
  return array_of<Float4>(buffer).from(row_start(view, row) / 4);
}

DEVICE params::Span span_of_row(params::In spans, params::In rows, uint row) {
  return constants_of<params::Span>(spans)[constants_of<params::Row>(rows)[row].span];
}

DEVICE float squares_of(Float4 x) { return dot(x, x); }
DEVICE Float4 gelu(Float4 x) { return {gelu(x.x), gelu(x.y), gelu(x.z), gelu(x.w)}; }

// Unlike the clamped sigmoid, this keeps a NaN.
DEVICE float soft_cap(float logit, float cap) { return cap - 2 * cap / (1 + exp(logit * (2 / cap))); }

}  // namespace ridge::hip
