#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "cli/options.h"
#include "graph/backend.h"

namespace ridge {

// As they were when first asked for, so that `auto` means one device throughout, however its free memory changes.
const std::vector<DeviceInfo>& vulkan_devices();

// Throws InputError if there is no such device. `threads` is for the CPU; 0 means one a core.
std::unique_ptr<Backend> open_backend(const DeviceChoice& choice, unsigned threads, std::optional<QueueMode> queue = {},
                                      CopyMode copies = CopyMode::Shared, uint32_t keep_awake_seconds = 0);

// While one lives, what devices say as they work goes to `log` and not straight to standard error.
class DeviceLog {
 public:
  explicit DeviceLog(std::function<void(std::string_view)> log);
  ~DeviceLog();
  DeviceLog(const DeviceLog&) = delete;
  DeviceLog& operator=(const DeviceLog&) = delete;
};

// The index that `choice` means among the Vulkan devices, or nothing for the CPU.
std::optional<uint32_t> choose_device(const DeviceChoice& choice, const std::vector<DeviceInfo>& devices);

}  // namespace ridge
