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

// The matrices that give the op its slices.
struct DeltaInputs {
  Project::Part mixed;
  Project::Part gate;
  Project::Part alpha;
  Project::Part beta;
};

// attn_qkv, attn_gate, ssm_alpha and ssm_beta
DeltaInputs read_delta_inputs(const Weights::Scope& layer, const DeltaNet& op, uint32_t width);

// DeltaNet(each of the inputs times n), where n is x, normalised if there is a norm
Slice add_delta_net(PlanBuilder& plan, Slice x, std::optional<Norm> norm, DeltaInputs inputs, DeltaNet op);

}  // namespace ridge
