#pragma once

// What the doctor can find on Windows, which has none of amdgpu's files.

#include "base/wddm.h"
#include "lab/findings.h"

namespace ridge {

Findings examine_windows(const WddmMachine& machine);

struct WindowsGpuQuery {
  WddmMachine machine;
  WddmGpu gpu;
  DeviceKind kind = DeviceKind::DiscreteGpu;
  bool small_bar = false;
  uint64_t ram_bytes = 0;  // without what the firmware has set aside
};

Findings examine_windows_gpu(const WindowsGpuQuery& query);

}  // namespace ridge
