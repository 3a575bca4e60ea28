#pragma once

// Chooses the values of a back end's device options, by timing a model's first layers with each.

#include <functional>
#include <memory>
#include <span>

#include "graph/backend.h"
#include "graph/device_options.h"

namespace ridge {

// Opens the same device once more, with other settings.
using OpenDevice = std::function<std::unique_ptr<Backend>(const DeviceSettings&)>;

// The back end's options that matter to this load, less those that are `forced`.
std::vector<DeviceOption> tunable_options(Backend& backend, const Plan& plan, const LoadOptions& load,
                                          const DeviceSettings& forced);

// A value for each of the options. It is the baseline unless another is clearly faster and gives the same results.
// `backend` was opened with just the `forced` settings.
DeviceSettings benchmark_options(Backend& backend, const Plan& plan, const LoadOptions& load,
                                 std::span<const DeviceOption> options, const DeviceSettings& forced,
                                 const OpenDevice& open_device);

// What to open the device with for this load: for each option the forced value, or else the tuned one, or else the
// untuned one. It equals `forced` if the back end that was opened with those can stay.
DeviceSettings choose_device_settings(Backend& backend, const Plan& plan, const LoadOptions& load,
                                      const DeviceSettings& forced, const DeviceSettings& tuned);

}  // namespace ridge
