#include "lab/model_tuning.h"

#include "base/error.h"
#include "base/setting.h"
#include "runtime/placement.h"

namespace ridge {

Tuning tune_model(const Subject& subject, const TuningTask& task) {
  const Workload workload{.context = {default_context(subject.model.trained_context)}};
  Placement placement(subject.model, subject.load, workload, subject.observer);
  if (placement.backend().instruments() == nullptr) {
    throw InputError(
        "the model would run on the CPU, which has nothing to tune; `ridge doctor` says whether there is a usable GPU");
  }
  return tune_on(placement.device(), placement.backend(), placement.plan(), placement.load_options(), task,
                 subject.observer);
}

}  // namespace ridge
