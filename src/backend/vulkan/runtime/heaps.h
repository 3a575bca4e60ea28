#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "graph/backend.h"

namespace ridge::vulkan {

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

  // For weights and state: what is left, what is taken, a bit for each type that may hold them, and its name.
  uint64_t unused(const std::filesystem::path& root = "/") const;
  uint64_t used() const;
  uint32_t resident_types() const;
  std::string name() const;

  // What this process put in a card's own memory, but is no longer there.
  uint64_t displaced(const std::filesystem::path& root = "/") const;
};

// Notices when the driver moves a model out of a card, during a long idle or for another program.
class EvictionWatch {
 public:
  // Looking takes some system calls, so most runs do without.
  bool is_due(std::chrono::steady_clock::time_point now);

  // A message, if that is news.
  std::optional<std::string> news(uint64_t displaced_bytes);

 private:
  std::chrono::steady_clock::time_point next_look_;
  bool warned_ = false;
};

}  // namespace ridge::vulkan
