#pragma once

// Lists and opens GPUs through Vulkan.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backend/gpu/gpu_backend.h"
#include "graph/device_options.h"

namespace ridge {

namespace gpu {
struct MatrixLayouts;
}

struct VulkanOptions {
  // Turns on the validation layer, synchronisation checks included, and receives what it reports.
  std::function<void(std::string_view message)> on_validation;
  // Runs the 16x16x16 matrix shapes of GPUs on a software driver whose own are smaller.
  bool emulate_gpu_matrices = false;
  // Values for the options in runtime/options.cpp.
  DeviceSettings settings;
  // Where compiled pipelines are kept between runs, if anywhere.
  std::string cache_folder;
  // Changes what the probes found out about the layout of matrices.
  std::function<void(gpu::MatrixLayouts&)> edit_layouts;
  // These lower the driver's limits.
  uint64_t largest_buffer = UINT64_MAX;
  uint32_t most_workgroups = UINT32_MAX;
  uint64_t most_shared_bytes = UINT64_MAX;
  // If several devices will be open together, the indices of all.
  std::vector<uint32_t> group;
};

// The devices that can run Ridge; empty without a loader or a driver.
std::vector<DeviceInfo> list_vulkan_devices();

// `index` counts in that list.
std::unique_ptr<Backend> make_vulkan_backend(uint32_t index, const VulkanOptions& options = {},
                                             const gpu::BackendOptions& common = {});

}  // namespace ridge
