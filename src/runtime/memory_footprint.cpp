#include "runtime/memory_footprint.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace ridge {
namespace {

// Decode slows with each expert that leaves the GPU. So none leaves if all are there, and otherwise only an eighth.
uint64_t dispensable_bytes(const Placement& placement, const DevicePlan& part) {
  const auto is_mixture = [](const Op& op) { return std::holds_alternative<Mixture>(op); };
  const uint64_t for_speed = part.memory.for_speed;
  if (std::ranges::none_of(part.stage.plan.ops, is_mixture)) return for_speed;
  return placement.offloads_experts() ? for_speed / 8 : 0;
}

DeviceFootprint footprint_on(size_t device, const Placement& placement, Leeway leeway) {
  const GroupMember& member = placement.devices()[device];
  const DevicePlan& part = placement.device_plans()[device];
  const MemoryReport& memory = part.memory;
  const Capacity& capacity = part.options.capacity;
  DeviceFootprint footprint{.device = member.device.setup().choice,
                            .kind = member.backend->device().kind,
                            .users_limit = member.users_limit,
                            .total = memory.total(),
                            .firm = memory.total() - dispensable_bytes(placement, part)};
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

}  // namespace

uint64_t MemoryFootprint::total() const {
  uint64_t bytes = 0;
  for (const DeviceFootprint& part : parts) bytes += part.total;
  return bytes;
}

std::vector<DeviceChoice> MemoryFootprint::devices() const {
  std::vector<DeviceChoice> all;
  for (const DeviceFootprint& part : parts) {
    const auto is_its_card = [&](const DeviceChoice& known) { return known.is_same_card(part.device); };
    if (std::ranges::none_of(all, is_its_card)) all.push_back(part.device);
  }
  return all;
}

bool MemoryFootprint::uses(const DeviceChoice& device) const {
  return std::ranges::any_of(parts, [&](const DeviceFootprint& part) { return part.device.is_same_card(device); });
}

uint64_t MemoryFootprint::at_context(size_t part, uint32_t tokens) const {
  const uint64_t fewer_pages = ceil_div(context, kPageTokens) - ceil_div(std::min(tokens, context), kPageTokens);
  return parts[part].firm - parts[part].spare_cache - fewer_pages * parts[part].page_bytes;
}

MemoryFootprint footprint_of(const Placement& placement, Leeway leeway) {
  MemoryFootprint footprint{.context = placement.load_options().capacity.context};
  if (const std::optional<PlacedTower>& placed = placement.tower())
    footprint.image_tokens = placed->tower.geometry.most_tokens;
  for (size_t device = 0; device < placement.devices().size(); ++device)
    footprint.parts.push_back(footprint_on(device, placement, leeway));
  return footprint;
}

}  // namespace ridge
