#pragma once

// A model whose first layers run on the CPU, and whose last ones and head run on a GPU. Activations cross once a batch.
// Layers that share a cache stay together, on the CPU if need be.

#include <cstdint>
#include <memory>

#include "graph/backend.h"

namespace ridge {

uint32_t count_layers(const Plan& plan);

// Both parts have all of the plan's buffers, so its slices hold in either.
struct LayerSplit {
  // With as many layers as the plan has, or more, all is on the device.
  LayerSplit(const Plan& plan, uint32_t device_layers);

  Plan host;
  Plan device;
  std::vector<Slice> crossing;  // what the device's ops read of the host's results

  // From options for the whole plan.
  LoadOptions device_options(LoadOptions options) const;
};

// Loads such a split as one program. The back ends must outlive the result.
std::unique_ptr<Backend> join_backends(Backend& host, Backend& device, uint32_t device_layers);

}  // namespace ridge
