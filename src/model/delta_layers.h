#pragma once

// What the architectures share whose layers mostly mix tokens by the gated delta rule.

#include <optional>
#include <vector>

#include "graph/plan.h"
#include "model/weights.h"

namespace ridge {

// False for the layers that attend.
std::vector<bool> recurrent_layers(const Settings& settings, const Shape& shape);

// The op without its slices.
DeltaNet read_delta_net(const Settings& settings, const Weights::Scope& layer);

// DeltaNet(attn_qkv n, attn_gate n, ssm_alpha n, ssm_beta n), where n is x, normalised if there is a norm
Slice add_delta_net(PlanBuilder& plan, const Weights::Scope& layer, Slice x, std::optional<Norm> norm, DeltaNet op);

}  // namespace ridge
