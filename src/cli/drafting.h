#pragma once

// From the flags to the runtime's settings.

#include <string>

#include "cli/loading.h"
#include "cli/options.h"
#include "runtime/placement.h"

namespace ridge {

Checkpoint open_checkpoint(const Options& options);
LoadSettings load_settings(const Options& options);
SamplingSettings sampling_settings(const Options& options, const Model& model, const SamplingDefaults& mode = {});
DraftSettings draft_settings(const Options& options, const Checkpoint& checkpoint,
                             std::optional<Speculation> speculation = {});

// Of the commands that take one.
Speculation speculation_of(const Options& options);

// "off", "auto" or a number.
std::string speculation_name(Speculation speculation);

}  // namespace ridge
