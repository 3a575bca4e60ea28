#include "backend/vulkan/runtime/options.h"

#include "backend/gpu/runtime/options.h"
#include "backend/vulkan/runtime/adapter.h"

namespace ridge::vulkan {
namespace {

using gpu::copy_queue_option;
using gpu::has_second_value;

// The desktop shares the graphics queue, so a small gain is not worth it.
DeviceOption queue_option() {
  return {.name = "queue", .values = {"compute", "graphics"}, .untuned = "compute", .least_speedup = 1.03};
}

// Light barriers go beyond what the specification promises, and their kernels take seconds to compile.
DeviceOption barriers_option() {
  return {
      .name = "barriers", .values = {"full", "light"}, .untuned = "full", .least_speedup = 1.01, .on_first_use = false};
}

}  // namespace

std::vector<DeviceOption> list_options(const Adapter& adapter) {
  std::vector<DeviceOption> options{barriers_option()};
  if (adapter.compute_family && adapter.graphics_family) options.push_back(queue_option());
  if (find_copy_queue(adapter, adapter.compute_family.value_or(0))) options.push_back(copy_queue_option());
  return options;
}

Modes read_modes(const DeviceSettings& settings) {
  return {.graphics_queue = has_second_value(settings, queue_option()),
          .separate_copy_queue = has_second_value(settings, copy_queue_option()),
          .light_barriers = has_second_value(settings, barriers_option())};
}

}  // namespace ridge::vulkan
