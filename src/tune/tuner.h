#pragma once

// Checks and times a device's kernel variants on a model's own shapes, and remembers the outcome.

#include <filesystem>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/message.h"
#include "tune/device_tuning.h"
#include "tune/shape_tuner.h"

namespace ridge {

SearchEffort quick_effort();
SearchEffort thorough_effort();

struct TuneSettings {
  enum class Scope {
    Nothing,     // only read the record
    Missing,     // measure what it lacks
    Everything,  // measure again, but still avoid variants that have crashed
    Afresh,      // forget those too
  };

  std::filesystem::path folder;
  Scope scope = Scope::Missing;
  SearchEffort effort = quick_effort();
  DeviceSettings forced;   // by the user; the back end was opened with just these
  OpenDevice open_device;  // without it, device options are not tuned. It is called from other threads, one at a time
  std::optional<bool> spare_memory;  // as has_spare_memory says of the part of the plan that the device runs
  // Is called only while there is measuring to do. It may throw to give up; what is finished by then is kept.
  TuningProgress progress = [](std::string_view, double) {};
  MessageSink note = [](const Message&) {};
};

struct Tuning {
  std::map<uint32_t, std::vector<VariantChoice>> variants;  // for LoadOptions
  std::optional<uint32_t> rows;                             // the smallest batch size that prefills as fast as any
  Record record;                                            // with this model's shapes only
};

// The back end must have instruments. Kinds of op that `options` force are not measured.
Tuning tune(Backend& backend, const Plan& plan, const LoadOptions& options, const TuneSettings& settings);

}  // namespace ridge
