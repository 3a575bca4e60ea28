#pragma once

// What the doctor can find. It only reads, and no finding holds a path or a name of the user's.

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/message.h"
#include "graph/backend.h"

namespace ridge {

struct Finding {
  std::string id;
  Message what;
  Message cost;
  Message remedy;
};

using Findings = std::vector<Finding>;

Finding small_bar_finding(Message what);

struct CardQuery {
  std::filesystem::path root = "/";  // where /sys and /proc are
  std::string pci_address;           // of the device in use, if known
  DeviceKind kind = DeviceKind::Cpu;
  // Keeps the device busy for a moment, on another thread, because clocks and links rest when it is idle.
  std::function<void()> load = [] {};
};

// Says why the work would go to the CPU, unless one of the Vulkan devices is a GPU.
Findings examine_offer(std::span<const DeviceInfo> vulkan_devices, const std::filesystem::path& root);

// From the amdgpu driver's files.
Findings examine_card(const CardQuery& query);

// What is wrong with the Vulkan driver of a Radeon. It is quick enough to ask at every start.
Findings examine_driver(const DeviceInfo& device, const std::filesystem::path& root);

Findings examine_environment(const std::function<std::optional<std::string>(const char*)>& variable);

}  // namespace ridge
