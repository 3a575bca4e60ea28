#pragma once

// The ops that only a block drafter has.

#include "backend/host/host_program.h"

namespace ridge {

void tap(const Tap& op, const Step& step);
void convolve_block(const BlockConvolution& op, const Step& step);
void link_chain(const ChainLink& op, const Step& step);

}  // namespace ridge
