#pragma once

// The device options that the Vulkan back end offers the tuner.

#include <vector>

#include "graph/device_options.h"

namespace ridge::vulkan {

struct Adapter;

// The options' values, as the back end uses them.
struct Modes {
  // Some drivers are faster on the queue that also draws, but there work waits for the desktop's frames, and holds
  // them up. A device that has only one kind of queue uses that.
  bool graphics_queue = false;
  // Offloaded experts are copied beside the kernels, and not between them. Some drivers are slowed by the mere
  // presence of a second queue.
  bool separate_copy_queue = false;
  // See gpu::Features. The fences cost time too, so this helps only where a full barrier is expensive.
  bool light_barriers = false;
};

std::vector<DeviceOption> list_options(const Adapter& adapter);
Modes read_modes(const DeviceSettings& settings);

}  // namespace ridge::vulkan
