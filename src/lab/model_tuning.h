// Tunes the kernels of a model, and finds the better API for a card that has two.

#pragma once

#include <optional>
#include <vector>

#include "lab/subject.h"
#include "runtime/api_record.h"
#include "runtime/tuning.h"

namespace ridge {

struct ModelTuning {
  std::vector<Tuning> tunings;  // for each device and API
  std::optional<ApiComparison> apis;
};

// At the context that the model would get by default. It is loaded only to compare the APIs. Throws InputError if the
// device is the CPU.
ModelTuning tune_model(const Subject& subject, const TuningTask& task);

}  // namespace ridge
