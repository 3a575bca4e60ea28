#include "lab/model_tuning.h"

#include "base/error.h"
#include "base/setting.h"
#include "runtime/placement.h"

namespace ridge {

std::vector<Tuning> tune_model(const Subject& subject, const TuningTask& task) {
  const Workload workload{.context = {default_context(subject.model.trained_context)}};
  Placement placement(subject.model, subject.load, workload, subject.observer);
  if (placement.backend().instruments() == nullptr) {
    throw InputError(
        "the model would run on the CPU, which has nothing to tune; `ridge doctor` says whether there is a usable GPU");
  }
  std::vector<Tuning> tunings;
  tunings.reserve(placement.devices().size());
  for (size_t device = 0; device < placement.devices().size(); ++device)
    tunings.push_back(placement.tune(device, task));
  return tunings;
}

}  // namespace ridge
