#pragma once

// Checks and times a device's kernel variants on a model's own shapes, and remembers the outcome.

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tune/contest.h"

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
  // Opens the same device on its graphics queue. Without it, queues are not compared.
  std::function<std::unique_ptr<Backend>()> open_graphics_queue;
  // Opens it with a separate queue for copies. Without it, those are not compared.
  std::function<std::unique_ptr<Backend>()> open_copy_queue;
  // Is called only while there is measuring to do. It may throw to give up; what is finished by then is kept.
  std::function<void(std::string_view stage, double fraction)> progress = [](std::string_view, double) {};
  std::function<void(std::string_view line)> note = [](std::string_view) {};
};

struct Tuning {
  std::map<uint32_t, std::vector<VariantChoice>> variants;  // for LoadOptions
  std::optional<uint32_t> rows;                             // the narrowest prefill chunk that is as fast as any
  Record record;                                            // with this model's shapes only
};

// The back end must have instruments. Kinds of op that `options` force are not measured.
Tuning tune(Backend& backend, const Plan& plan, const LoadOptions& options, const TuneSettings& settings);

}  // namespace ridge
