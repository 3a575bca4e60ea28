#include "runtime/memory_footprint.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace ridge {
namespace {

// Decode slows with each expert that leaves the GPU. So none leaves if all are there, and otherwise only an eighth.
uint64_t dispensable_bytes(const Placement& placement) {
  const auto is_mixture = [](const Op& op) { return std::holds_alternative<Mixture>(op); };
  const uint64_t for_speed = placement.memory().for_speed;
  if (std::ranges::none_of(placement.plan().ops, is_mixture)) return for_speed;
  return placement.offloads_experts() ? for_speed / 8 : 0;
}

}  // namespace

uint64_t MemoryFootprint::at_context(uint32_t tokens) const {
  const uint64_t fewer_pages = ceil_div(context, kPageTokens) - ceil_div(std::min(tokens, context), kPageTokens);
  return firm - spare_cache - fewer_pages * page_bytes;
}

MemoryFootprint footprint_of(const Placement& placement, Leeway leeway) {
  const MemoryReport& memory = placement.memory();
  const Capacity& capacity = placement.load_options().capacity;
  MemoryFootprint footprint{.device = placement.device().setup().choice,
                            .kind = placement.backend().device().kind,
                            .total = memory.total(),
                            .firm = memory.total() - dispensable_bytes(placement),
                            .context = capacity.context};
  if (const std::optional<PlacedTower>& placed = placement.tower())
    footprint.image_tokens = placed->tower.geometry.most_tokens;
  // A KV cache that lies in RAM keeps only a working set on the device.
  const uint64_t page_bytes = memory.host_kv > 0 ? 0 : memory.kv / capacity.pages;
  if (leeway.shortens_context) footprint.page_bytes = page_bytes;
  if (leeway.has_spare_cache) {
    footprint.spare_cache =
        page_bytes * (capacity.pages - ceil_div(capacity.context, kPageTokens) - kFewestCacheSlots) +
        memory.recurrent / capacity.slots * (capacity.slots - capacity.spans - kFewestCacheSlots);
  }
  return footprint;
}

}  // namespace ridge
