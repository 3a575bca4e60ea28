#pragma once

// The devices that share one model's layers, each with its back end.

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/memory_plan.h"
#include "runtime/devices.h"

namespace ridge {

struct GroupMember {
  ChosenDevice device;
  std::unique_ptr<Backend> backend;
  std::optional<uint64_t> users_limit;
  std::optional<uint64_t> memory_limit;  // lower than that if the device is named several times
  double speed = 1;
  std::map<uint32_t, std::vector<VariantChoice>> chosen_variants;
};

// In the order of their layers.
using DeviceGroup = std::vector<GroupMember>;

// They keep their order, except that those of under half the top speed come first. So a fast one has the heads, the
// drafters and the vision tower. Throws InputError if one does not exist.
DeviceGroup open_devices(const DeviceSetup& setup, std::span<const NamedDevice> named, const MessageSink& note);

// For the last member's back end, with the others as its earlier GPUs.
Workload spread_over(const DeviceGroup& group, Workload workload);

// The card that `auto` takes next: of the discrete GPUs that it has not taken, the one with the most free memory.
// An integrated GPU is often slower than the CPU, so it is used only if it is named.
std::optional<uint32_t> next_card(std::span<const uint32_t> taken, const std::vector<DeviceInfo>& gpus);

}  // namespace ridge
