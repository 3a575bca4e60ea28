// Writes a model as a quantised GGUF or HFQ file.

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/new_file.h"
#include "convert/recipe.h"
#include "format/checkpoint.h"

namespace ridge {

struct Conversion {
  std::filesystem::path path;
  std::string recipe;
  uint64_t bytes = 0;
  double bits_per_weight = 0;
  std::map<std::string, uint32_t> tensors;  // how many there are of each type
  bool requantised = false;                 // some weights had been rounded to fewer than 8 bits before
};

// Called with the current tensor and the fraction of the work that is done. It may throw to stop the conversion.
using ConversionProgress = std::function<void(std::string_view tensor, double done)>;

// Writes and publishes a model that Ridge runs, a few megabytes at a time. 0 threads means one a core.
Conversion convert_model(const Checkpoint& checkpoint, const Recipe& recipe, NewFile& file, unsigned threads,
                         const ConversionProgress& progress);

}  // namespace ridge
