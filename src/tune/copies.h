#pragma once

#include "graph/backend.h"

namespace ridge {

// Times a prompt through the model's first layers, with all their experts offloaded, on the same device opened in both
// ways. A second queue must be clearly faster.
CopyMode faster_copies(Backend& shared, Backend& separate, const Plan& model, const LoadOptions& options);

}  // namespace ridge
