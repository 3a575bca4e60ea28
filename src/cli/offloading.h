#pragma once

#include <cstdint>

#include "graph/backend.h"

namespace ridge {

// Of the routed experts; 0 on the CPU.
double offloaded_share(Backend& backend, const Plan& plan, const LoadOptions& options);

// Offloaded experts are copied once a chunk, so chunks are longer the more there are. 0 where the usual width will do.
uint32_t rows_for_offload(double share);

// Says on standard error where the experts are.
void note_offload(const OffloadReport& report);

}  // namespace ridge
