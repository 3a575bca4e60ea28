#pragma once

// Lists the devices, chooses one, and opens back ends on it.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/backend.h"
#include "runtime/observer.h"
#include "runtime/settings.h"

namespace ridge {

// The GPUs that can run Ridge through Vulkan or HIP, with the memory that they have free now. DeviceChoice::index
// counts in this list. For HIP it opens the runtime, and throws InputError with the reason if there are none.
std::vector<DeviceInfo> list_gpus(DeviceChoice::Api api);
using ListGpus = std::function<std::vector<DeviceInfo>(DeviceChoice::Api)>;

bool has_better_driver(const DeviceInfo& device, const std::vector<DeviceInfo>& devices);

// Nothing if Vulkan offers at most a software driver.
std::optional<DeviceChoice> best_vulkan_gpu(const ListGpus& list = list_gpus);

// The very device that `choice` means. `auto` asks HIP only if Vulkan has no GPU. Throws InputError if there is no such
// device.
DeviceChoice choose_device(const DeviceChoice& choice, const ListGpus& list = list_gpus);

// The card of a chosen GPU through HIP instead of Vulkan, or the reverse.
std::optional<DeviceChoice> through_other_api(const DeviceChoice& gpu, const ListGpus& list = list_gpus);

struct ListedGpu {
  std::string name;
  std::vector<DeviceChoice> ways;

  std::string labels() const;  // "vulkan:0 or hip:0"
};

// Vulkan's devices, and then those that only HIP reaches. Opens the HIP runtime if there is one.
std::vector<ListedGpu> list_all_gpus(const ListGpus& list = list_gpus);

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
