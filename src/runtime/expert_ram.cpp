#include "runtime/expert_ram.h"

#include <algorithm>

namespace ridge {
namespace {

uint64_t portion(uint64_t bytes, uint64_t part, uint64_t whole) {
  return part == whole ? bytes : static_cast<uint64_t>(static_cast<long double>(bytes) * part / whole);
}

// A device that offloads nothing gets a share too, for when another program crowds its experts out.
uint64_t further_use(const MemoryReport& memory) { return memory.experts_want - memory.experts_need + 1; }

}  // namespace

void share_expert_ram(std::span<DevicePlan> devices, uint64_t free_bytes, const OffloadOptions& limits) {
  MemoryReport all;
  uint64_t further_uses = 0;
  for (const DevicePlan& device : devices) {
    all += device.memory;
    further_uses += further_use(device.memory);
  }
  const uint64_t allowed = std::min(free_bytes, limits.host_bytes);
  const uint64_t for_needs = std::min(allowed, all.experts_need);
  const uint64_t pinnable = limits.pinned_bytes - std::min(limits.pinned_bytes, all.host_kv);
  for (auto& [stage, options, memory] : devices) {
    options.offload.host_bytes =
        (for_needs == all.experts_need ? memory.experts_need
                                       : portion(for_needs, memory.experts_need, all.experts_need)) +
        portion(allowed - for_needs, further_use(memory), further_uses);
    options.offload.pinned_bytes = memory.host_kv + portion(pinnable, memory.experts_need, all.experts_need);
    memory.host_experts = std::min(options.offload.host_bytes, memory.experts_want);
  }
}

}  // namespace ridge
