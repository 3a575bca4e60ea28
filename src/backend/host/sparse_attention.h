#pragma once

// The sparse attention op, for every program that runs on the host.

#include "backend/host/host_program.h"

namespace ridge {

void compute(const SparseAttention& op, const Step& step, ThreadPool& pool);

}  // namespace ridge
