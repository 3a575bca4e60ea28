#pragma once

// The ops on a residual of several streams.

#include "backend/host/host_program.h"

namespace ridge {

void compute(const Spread& op, const Step& step, ThreadPool& pool);
void compute(const Silu& op, const Step& step, ThreadPool& pool);
void compute(const Blend& op, const Step& step, ThreadPool& pool);
void compute(const NgramMix& op, const Step& step, ThreadPool& pool);

}  // namespace ridge
