#pragma once

#include "backend/host/host_program.h"

namespace ridge {

void compute(const SparseAttention& op, const Step& step, ThreadPool& pool);

}  // namespace ridge
