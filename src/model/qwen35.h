#pragma once

// Qwen3.5's layers, which Qwen3-Next has too.

#include <cstdint>
#include <optional>

#include "graph/plan.h"
#include "model/delta_layers.h"
#include "model/shape.h"
#include "model/weights.h"

namespace ridge {

struct DraftHead;

// What sets one such architecture apart.
struct HybridStyle {
  Rope rope;
  bool renormalised = true;        // as in Mixture
  std::optional<HeadOrder> order;  // if it is the same in every kind of file
  DeltaInputs (*read_inputs)(const Weights::Scope& layer, const DeltaNet& op, uint32_t width) = read_delta_inputs;
};

Plan plan_hybrid(const Settings& settings, const Shape& shape, Weights& weights, const DraftHead* head,
                 const HybridStyle& style);

}  // namespace ridge
