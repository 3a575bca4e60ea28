#pragma once

// Reads a mixture whose router and experts have biases, as gpt-oss's do.

#include "graph/ops.h"
#include "model/shape.h"
#include "model/weights.h"

namespace ridge {

// The op lacks its slices, its norm and its gating.
Mixture read_biased_mixture(const Shape& shape, const Weights::Scope& layer);

}  // namespace ridge
