#pragma once

// What WDDM, the part of Windows that manages GPUs, says about them. Other systems say nothing.

#include <cstdint>
#include <optional>

namespace ridge {

inline constexpr const char* kRaisingDedicatedMemory =
    "give the GPU more dedicated memory, in the driver's settings (Variable Graphics Memory) or the firmware's setup";

struct WddmGpu {
  // Of this process. Windows changes the budget as other programs come and go, and evicts what passes it.
  struct Share {
    uint64_t budget = 0;
    uint64_t used = 0;
  };

  Share local;                   // a card's VRAM, or all that an integrated GPU has
  Share non_local;               // the RAM that a card reaches
  uint64_t dedicated_bytes = 0;  // the VRAM, or the RAM that the firmware has set aside
  bool has_monitor = false;
};

// `luid` is Windows's number for the GPU, which its Vulkan driver tells. Any thread may ask.
std::optional<WddmGpu> find_wddm_gpu(uint64_t luid);

struct WddmMachine {
  uint32_t reset_seconds = 2;      // after which Windows resets a GPU that does not yield
  uint64_t uncommitted_bytes = 0;  // of the RAM and the page file, from which Windows backs buffers in VRAM too
  bool on_battery = false;
};

std::optional<WddmMachine> describe_wddm_machine();

}  // namespace ridge
