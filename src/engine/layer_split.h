#pragma once

// A model whose first layers run on the CPU, and whose last ones and head run on a GPU. Activations cross once a batch.
// Layers that share a cache stay together, on the CPU if need be.

#include <cstdint>
#include <memory>

#include "graph/stages.h"

namespace ridge {

struct LayerSplit {
  // With as many layers as the plan has, or more, all is on the device.
  LayerSplit(const Plan& plan, uint32_t device_layers);

  Stage host;
  Stage device;
};

// Loads such a split as one program. The back ends must outlive the result.
std::unique_ptr<Backend> join_backends(Backend& host, Backend& device, uint32_t device_layers);

}  // namespace ridge
