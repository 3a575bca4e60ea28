#pragma once

// Runs the tuner on a chosen device, and reports to an observer.

#include <filesystem>

#include "runtime/devices.h"
#include "runtime/observer.h"
#include "tune/tuner.h"

namespace ridge {

std::filesystem::path tuning_folder();

struct TuningTask {
  TuneSettings::Scope scope = TuneSettings::Scope::Missing;
  SearchEffort effort = quick_effort();
  std::filesystem::path folder = tuning_folder();
  std::optional<bool> spare_memory;  // as in TuneSettings
};

// `backend` must be open on `device`. Throws Interrupted if the observer asks for that.
Tuning tune_on(const ChosenDevice& device, Backend& backend, const Plan& plan, const LoadOptions& options,
               const TuningTask& task, const Observer& observer);

}  // namespace ridge
