#pragma once

// Checks every kernel variant of a device and measures its speed, on a sample model in a size that fits.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lab/bench.h"
#include "lab/findings.h"
#include "lab/sample_model.h"
#include "tune/tuner.h"

namespace ridge {

struct ReportSettings {
  std::optional<uint64_t> memory_limit;
  // Runs the tuner on all of a plan's shapes. It is not called for a device that has nothing to tune.
  std::function<Tuning(const Plan&, const LoadOptions&)> tune;
  ShowProgress show;
};

struct DeviceReport {
  SampleSize size;
  uint64_t weight_bytes = 0;
  // By op and variant: why it failed its check, or nothing if it passed.
  std::map<std::string, std::map<std::string, std::string>> checks;
  std::vector<BenchResult> speeds;
  Findings findings;
};

// A failure of the device becomes a finding, and what was learnt before it is kept.
DeviceReport make_device_report(Backend& backend, const ReportSettings& settings);

}  // namespace ridge
