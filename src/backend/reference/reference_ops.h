#pragma once

// The ops that have kernels elsewhere, in plain loops.

#include <vector>

#include "backend/host/host_program.h"

namespace ridge::reference {

void project(const Project& op, const Step& step);
void attend(const Attention& op, const Step& step);
void delta_net(const DeltaNet& op, const Step& step);
void mix_experts(const Mixture& op, const Step& step);
void layer_norm(const LayerNorm& op, const Step& step);
void activate(const Activate& op, const Step& step);
void attend_fully(const FullAttention& op, const Step& step);
std::vector<Candidates> pick(const Pick& op, const Step& step);

}  // namespace ridge::reference
