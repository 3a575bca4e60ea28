#pragma once

// What clients are told of a loaded model.

#include <cstdint>
#include <string>

#include "engine/sampler.h"

namespace ridge {

struct ModelCard {
  std::string name;
  std::string architecture;
  uint64_t parameters = 0;
  uint64_t loaded_bytes = 0;
  bool on_gpu = false;
  uint32_t context = 0;  // as loaded
  bool thinks = false;
  bool fills_middle = false;
  bool sees = false;

  // For the fields that a request leaves out.
  SamplingSettings thinking_sampling;
  SamplingSettings direct_sampling;
};

}  // namespace ridge
