#pragma once

// Reads a mixture-of-experts layer.

#include "graph/ops.h"
#include "model/shape.h"
#include "model/weights.h"

namespace ridge {

// A layer's router and experts, from stacked, fused or separate tensors. The op lacks its slices and its norm.
Mixture read_mixture(const Shape& shape, const Weights::Scope& layer);

}  // namespace ridge
