#pragma once

// Settings of a whole device that are fixed when it is opened, and whose best values only a benchmark can tell.

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace ridge {

// Option name to value. A back end takes the first value of an option that is missing, and ignores names that it lacks.
using DeviceSettings = std::map<std::string, std::string, std::less<>>;

struct DeviceOption {
  enum class Affects {
    Decode,
    OffloadedPrefill,  // a model whose experts all fit the device keeps the first value
  };

  std::string name;
  std::vector<std::string> values;  // the first is the baseline
  std::string untuned;              // the value to take without a benchmark
  Affects affects = Affects::Decode;
  double least_speedup = 1;  // that another value must clearly exceed to replace the baseline
  bool on_first_use = true;  // otherwise it is timed only when the user asks for tuning
};

}  // namespace ridge
