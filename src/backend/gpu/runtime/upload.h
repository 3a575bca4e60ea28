#pragma once

// Turns a list of buffer requests into buffers that hold their first content.

#include "backend/gpu/resources.h"
#include "backend/gpu/runtime/executor.h"

namespace ridge::gpu {

// In the order of their ids.
Buffers upload(Executor& executor, const Resources& resources);

}  // namespace ridge::gpu
