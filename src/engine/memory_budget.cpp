#include "engine/memory_budget.h"

#include <algorithm>

namespace ridge {
namespace {

constexpr uint64_t kMostForDesktop = uint64_t{512} << 20;
constexpr uint64_t kMostForDriver = uint64_t{384} << 20;

// On an integrated GPU, staging buffers come out of the same memory, and an overdraft fails a submission.
constexpr uint64_t kLeastSharedHeadroom = uint64_t{256} << 20;
constexpr uint64_t kMostSharedHeadroom = uint64_t{1} << 30;

}  // namespace

// A device that is overdrawn spills silently. The desktop may grow, and a GPU's driver allocates on our behalf.
MemoryBudget memory_budget(const DeviceInfo& device, std::optional<uint64_t> limit) {
  const uint64_t share = device.free_memory / 16;
  const uint64_t headroom = device.kind == DeviceKind::IntegratedGpu
                                ? std::clamp(share, kLeastSharedHeadroom, kMostSharedHeadroom)
                                : std::min(share, kMostForDesktop);
  const uint64_t most = device.free_memory - std::min(device.free_memory, headroom);
  if (!limit) return {device.free_memory, most - std::min(most, device.shared_ram.reserved)};
  const uint64_t usable = usable_under(*limit, device.kind);
  return usable < most ? MemoryBudget{*limit, usable, true} : MemoryBudget{device.free_memory, most};
}

uint64_t usable_under(uint64_t limit, DeviceKind device) {
  return device == DeviceKind::Cpu ? limit : limit - std::min(limit / 32, kMostForDriver);
}

uint64_t limit_for(uint64_t usable, DeviceKind device) {
  return device == DeviceKind::Cpu ? usable : usable + std::min(usable / 31, kMostForDriver);
}

uint64_t limit_that_allows(uint64_t bytes) { return bytes + kMostForDriver; }

}  // namespace ridge
