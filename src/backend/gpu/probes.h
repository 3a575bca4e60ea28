#pragma once

// Small kernels that measure a device's peak bandwidth, arithmetic and cost of a dispatch.

#include "backend/gpu/runtime/executor.h"

namespace ridge::gpu {

Probe make_probe(Executor& executor, ProbeKind kind);

}  // namespace ridge::gpu
