#pragma once

// Computes RoPE's frequencies from a model's settings.

#include <cstdint>

#include "graph/ops.h"
#include "model/settings.h"
#include "model/shape.h"
#include "model/weights.h"

namespace ridge {

// The model's RoPE, with any scaling folded in. It turns `default_share` of a head unless the settings give a share.
Rope read_rope(const Settings& settings, const Shape& shape, Weights& weights, RopePairing pairing,
               double default_share = 1);

// The same for a model that has YaRN and does not round its bounds to whole pairs. A GGUF may say neither.
Rope read_unrounded_yarn(const Settings& settings, const Shape& shape, Weights& weights);

// The same for Qwen's M-RoPE, whose pairs take the three axes in turn.
Rope read_multimodal_rope(const Settings& settings, const Shape& shape, Weights& weights, double default_share = 1);

// The same for a model whose windowed layers have settings of their own. It reads the op's window and head size.
Rope read_layer_rope(const Settings& settings, const Attention& op, Weights& weights);

// The context that YaRN stretches the model to, or 0. Publishers switch YaRN on without raising the stated context.
uint32_t extended_context(const Settings& settings);

}  // namespace ridge
