#pragma once

// Lists the devices, chooses one, and opens back ends on it.

#include <memory>
#include <optional>
#include <vector>

#include "graph/backend.h"
#include "runtime/observer.h"
#include "runtime/settings.h"

namespace ridge {

// The GPUs that can run Ridge, with the memory that they have free now. DeviceChoice::index counts in this list.
std::vector<DeviceInfo> list_gpus();

bool has_better_driver(const DeviceInfo& device, const std::vector<DeviceInfo>& devices);

// The index that `choice` means among the GPUs, or nothing for the CPU. Throws InputError if there is no such device.
std::optional<uint32_t> choose_gpu(const DeviceChoice& choice, const std::vector<DeviceInfo>& gpus);

// For a choice that names a very device: its kind and its free memory.
DeviceInfo describe_device(const DeviceChoice& choice);

// Chooses when it is made, so that `auto` means one device throughout, however its free memory changes.
class ChosenDevice {
 public:
  // `note` hears from each back end for as long as that lives.
  ChosenDevice(DeviceSetup setup, MessageSink note);

  // Its `choice` names this very device.
  const DeviceSetup& setup() const { return setup_; }

  std::unique_ptr<Backend> open() const { return open(setup_.settings); }
  std::unique_ptr<Backend> open(const DeviceSettings& settings) const;

 private:
  std::unique_ptr<Backend> open_as_it_is(const DeviceSettings& settings) const;

  DeviceSetup setup_;
  MessageSink note_;
};

}  // namespace ridge
