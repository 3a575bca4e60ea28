#pragma once

#include <filesystem>

#include "cli/options.h"
#include "tune/tuner.h"

namespace ridge {

std::filesystem::path tuning_folder();

// Runs the tuner with its progress on standard error. Ctrl-C throws Interrupted.
Tuning tune_aloud(const Options& options, Backend& backend, const Plan& plan, const LoadOptions& load,
                  TuneSettings::Scope scope, const SearchEffort& effort = quick_effort(),
                  const std::filesystem::path& folder = tuning_folder());

}  // namespace ridge
