#pragma once

// The ops that only vision towers have.

#include "backend/host/host_program.h"

namespace ridge {

void compute(const TurnHeads& op, const Step& step, ThreadPool& pool);
void compute(const Clamp& op, const Step& step, ThreadPool& pool);
void compute(const MergeRows& op, const Step& step, ThreadPool& pool);

}  // namespace ridge
