#include "backend/hip/runtime/options.h"

namespace ridge::hip {
namespace {

// Whether kernels gain more by overlapping than it costs to join the streams differs between runtimes.
DeviceOption streams_option() {
  return {.name = "streams", .values = {"1", "2"}, .untuned = "1", .least_speedup = 1.02, .on_first_use = false};
}

}  // namespace

std::vector<DeviceOption> list_options() { return {streams_option(), gpu::copy_queue_option()}; }

Modes read_modes(const DeviceSettings& settings) {
  return {.two_streams = gpu::has_second_value(settings, streams_option()),
          .separate_copy_queue = gpu::has_second_value(settings, gpu::copy_queue_option())};
}

}  // namespace ridge::hip
