#pragma once

// The two ops that only a draft head has.

#include "backend/host/host_program.h"

namespace ridge {

void join(const Join& op, const Step& step);
void score(const ScoreListed& op, const Step& step);

}  // namespace ridge
