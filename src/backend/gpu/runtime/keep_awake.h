#pragma once

// Keeps an idle card from powering down, which would move its VRAM to RAM.

#include <memory>

#include "backend/gpu/device.h"
#include "backend/gpu/runtime/heartbeat.h"

namespace ridge::gpu {

// Null if the device needs none, or if the duration is 0.
std::unique_ptr<Heartbeat> keep_awake(Device& device, Heartbeat::Seconds duration,
                                      Heartbeat::Seconds interval = Heartbeat::Seconds(2));

}  // namespace ridge::gpu
