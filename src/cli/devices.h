#pragma once

#include <memory>

#include "cli/options.h"
#include "graph/backend.h"

namespace ridge {

// As they were when first asked for, so that `auto` means one device throughout, however its free memory changes.
const std::vector<DeviceInfo>& vulkan_devices();

// Throws InputError if there is no such device. `threads` is for the CPU; 0 means one a core.
std::unique_ptr<Backend> open_backend(const DeviceChoice& choice, unsigned threads, std::optional<QueueMode> queue = {},
                                      CopyMode copies = CopyMode::Shared);

// The index that `choice` means among the Vulkan devices, or nothing for the CPU.
std::optional<uint32_t> choose_device(const DeviceChoice& choice, const std::vector<DeviceInfo>& devices);

}  // namespace ridge
