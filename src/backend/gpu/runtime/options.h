#pragma once

// What the APIs' device options have in common.

#include "graph/device_options.h"

namespace ridge::gpu {

inline DeviceOption copy_queue_option() {
  return {.name = "copy_queue",
          .values = {"shared", "separate"},
          .untuned = "separate",
          .affects = DeviceOption::Affects::OffloadedPrefill};
}

inline bool has_second_value(const DeviceSettings& settings, const DeviceOption& option) {
  const auto found = settings.find(option.name);
  return found != settings.end() && found->second == option.values[1];
}

}  // namespace ridge::gpu
