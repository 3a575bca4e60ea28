#pragma once

// The back end for a GPU of any API.

#include <functional>
#include <memory>

#include "backend/gpu/runtime/residency.h"
#include "base/message.h"
#include "graph/backend.h"
#include "graph/host_experts.h"

namespace ridge::gpu {

class Device;

struct BackendOptions {
  // Is called when a program first offloads experts.
  std::function<std::unique_ptr<HostExperts>()> make_host_experts;
  // How long one submission may keep the GPU. Drivers reset it after 2 to 10 seconds.
  double submission_seconds = 0.2;
  // Receives word of anything that slows the device while it works.
  MessageSink on_warning = [](const Message&) {};
  // How long after a program's last step its card is kept from powering down.
  double keep_awake_seconds = 0;
  // How often a working program checks that it is still in VRAM, and whom it asks if not the driver.
  double vram_watch_seconds = 10;
  std::function<VramState()> read_vram;
};

std::unique_ptr<Backend> make_backend(std::unique_ptr<Device> device, const BackendOptions& options);

}  // namespace ridge::gpu
