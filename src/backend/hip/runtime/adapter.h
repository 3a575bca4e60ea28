#pragma once

// What the runtime says of each GPU, before any is opened.

#include <atomic>
#include <string>
#include <vector>

#include "backend/gpu/device.h"

namespace ridge::hip {

// By this process, which the runtime does not tell.
struct Allocated {
  std::atomic<uint64_t> on_device = 0;
  std::atomic<uint64_t> on_host = 0;
};

struct Adapter {
  int ordinal = 0;
  std::string chip;
  DeviceInfo info;
  DeviceDetails details;
  gpu::Features features;
  Allocated* allocated = nullptr;

  // The runtime keeps a current device for each thread, so this comes before any call that acts on that one.
  void make_current() const;

  gpu::Heaps heaps() const;
};

// Those that this build has code for. Throws InputError with the reason if there is none.
std::vector<Adapter> find_adapters();

}  // namespace ridge::hip
