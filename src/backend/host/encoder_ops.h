#pragma once

// The first and the last op of an encoder, which do too little to need kernels.

#include "backend/host/host_program.h"

namespace ridge {

void add_positions(const AddPositions& op, const Step& step, std::span<const uint32_t> tokens);
void take_means(const Mean& op, const Step& step);

}  // namespace ridge
