// Tunes the kernels of a model without loading it.

#pragma once

#include <vector>

#include "lab/subject.h"
#include "runtime/tuning.h"

namespace ridge {

// For each device, at the context that the model would get by default. Throws InputError if the device is the CPU.
std::vector<Tuning> tune_model(const Subject& subject, const TuningTask& task);

}  // namespace ridge
