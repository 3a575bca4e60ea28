#include "runtime/device_group.h"

#include <algorithm>
#include <utility>

#include "base/cache_file.h"
#include "engine/layer_division.h"
#include "engine/memory_budget.h"
#include "runtime/device_speed.h"

namespace ridge {
namespace {

// Each would otherwise plan for all of the device's free memory.
void share_repeated_devices(DeviceGroup& group) {
  for (GroupMember& member : group) {
    const auto shares_card = [&](const GroupMember& other) {
      return other.device.setup().choice.is_same_card(member.device.setup().choice);
    };
    if (std::ranges::count_if(group, shares_card) == 1) continue;
    const DeviceInfo info = member.backend->device();
    const uint64_t room =
        limit_for(memory_budget(info, member.users_limit ? std::optional(UINT64_MAX) : std::nullopt).usable, info.kind);
    const auto wish = [&](const GroupMember& each) { return std::min(each.users_limit.value_or(room), room); };
    double wished = 0;
    for (const GroupMember& other : group) wished += shares_card(other) ? wish(other) : 0;
    if (wished > room) member.memory_limit = wish(member) * (room / wished);
  }
}

void order_by_speed(DeviceGroup& group) {
  const auto hardware_of = [](const GroupMember& member) {
    const DeviceDetails details = member.backend->instruments()->details();
    return details.hardware + details.driver;
  };
  if (std::ranges::count(group, hardware_of(group[0]), hardware_of) == std::ssize(group)) return;
  for (GroupMember& member : group)
    member.speed = memory_speed(*member.backend->instruments(), cache_subfolder("speeds"));
  const double least = kLeastSpeedForAShare * std::ranges::max_element(group, {}, &GroupMember::speed)->speed;
  std::ranges::stable_sort(group, {}, [least](const GroupMember& member) { return std::min(member.speed, least); });
}

}  // namespace

DeviceGroup open_devices(const DeviceSetup& setup, std::span<const NamedDevice> named, const MessageSink& note) {
  DeviceSetup each = setup;
  if (named.size() > 1) {
    for (const NamedDevice& device : named) {
      const DeviceChoice chosen = choose_device(device.choice);
      if (chosen.api == DeviceChoice::Api::Vulkan) each.group.push_back(*chosen.index);
    }
  }
  DeviceGroup group;
  for (const auto& [choice, limit] : named) {
    each.choice = choice;
    const ChosenDevice device(each, note);
    group.push_back({device, device.open(), limit, limit});
  }
  if (group.size() == 1) return group;
  share_repeated_devices(group);
  order_by_speed(group);
  return group;
}

Workload spread_over(const DeviceGroup& group, Workload workload) {
  workload.earlier_gpus.clear();
  for (const GroupMember& member : std::span(group).first(group.size() - 1))
    workload.earlier_gpus.push_back({member.backend.get(), member.memory_limit, member.speed, member.chosen_variants});
  workload.memory_limit = group.back().memory_limit;
  workload.speed = group.back().speed;
  workload.chosen_variants = group.back().chosen_variants;
  return workload;
}

std::optional<uint32_t> next_card(std::span<const uint32_t> taken, const std::vector<DeviceInfo>& gpus) {
  // Two drivers may offer the same card.
  const auto is_taken = [&](uint32_t index) {
    return std::ranges::any_of(taken, [&](uint32_t other) {
      return other == index || (!gpus[index].pci_address.empty() && gpus[other].pci_address == gpus[index].pci_address);
    });
  };
  std::optional<uint32_t> best;
  for (uint32_t index = 0; index < gpus.size(); ++index) {
    if (gpus[index].kind != DeviceKind::DiscreteGpu || is_taken(index) || has_better_driver(gpus[index], gpus))
      continue;
    if (!best || gpus[index].free_memory > gpus[*best].free_memory) best = index;
  }
  return best;
}

}  // namespace ridge
