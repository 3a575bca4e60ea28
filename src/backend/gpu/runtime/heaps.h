#pragma once

// A device's memory heaps, and how much of them a model may take.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "backend/gpu/runtime/residency.h"
#include "base/wddm.h"
#include "graph/backend.h"

namespace ridge::gpu {

// A device's memory as its driver describes it at one moment. `root` is where /proc and /sys are found.
struct Heaps {
  struct Heap {
    uint64_t size = 0;
    bool local = false;
    uint64_t budget = 0;  // what this process may hold in all
    uint64_t used = 0;    // by this process
  };
  struct Type {
    uint32_t heap = 0;
    bool mappable = false;
  };

  DeviceKind kind = DeviceKind::DiscreteGpu;
  std::string pci_address;
  std::vector<Heap> heaps;
  std::vector<Type> types;
  std::optional<WddmGpu> wddm;    // Windows's own budgets, which the driver's may ignore
  bool reaches_carve_out = true;  // of an integrated GPU under amdgpu; otherwise all that it takes is RAM

  // For weights and state: what is left, what is taken, a bit for each type that may hold them, and its name.
  uint64_t unused(const std::filesystem::path& root = "/") const;
  uint64_t used() const;
  uint32_t resident_types() const;
  std::string name() const;
  bool has_small_bar() const;

  // Windows may page a full heap rather than refuse, so an integrated GPU must itself move on to the next.
  uint32_t types_with_room(uint64_t bytes) const;

  // The device's fields about memory.
  void describe(DeviceInfo& device, const std::filesystem::path& root = "/") const;

  // What may still go into buffers in the host's memory that the device reaches.
  uint64_t room_for_host_buffers(const std::filesystem::path& root = "/") const;

  // All 0 unless the device is a card.
  VramState vram_state(const std::filesystem::path& root = "/") const;
};

}  // namespace ridge::gpu
