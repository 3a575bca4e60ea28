// Runs all of the doctor's examinations on one device.

#pragma once

#include <optional>

#include "lab/device_report.h"
#include "lab/doctor.h"
#include "model/model.h"
#include "runtime/observer.h"
#include "runtime/settings.h"

namespace ridge {

struct CheckupSettings {
  // If there is one, its prefill is compared with its decode: in f16 and the KV mode that is set, or in every mode.
  std::optional<Model> model;
  bool makes_report = false;
  ShowProgress show;
};

struct Checkup {
  Diagnosis diagnosis;  // with the findings of every part
  std::optional<DeviceReport> report;
};

Checkup check_up(LoadSettings load, const CheckupSettings& settings, const Observer& observer);

}  // namespace ridge
