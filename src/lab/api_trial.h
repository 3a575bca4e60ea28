// Checks and times a whole model through one GPU API, so that it can be compared with the other.

#pragma once

#include <cstdint>
#include <vector>

#include "lab/subject.h"
#include "runtime/api_record.h"

namespace ridge {

struct ApiTrial {
  ApiResult result;
  std::vector<float> logits;  // of decoding a few fixed tokens
  uint32_t vocabulary = 0;
  double most_divergence = 0;  // that rounding can explain
};

// Loads the model as the subject says. It must write text.
ApiTrial try_api(const Subject& subject, uint32_t repetitions);

// If each agrees with itself but not with the other, the fault is laid on HIP, which has been tested less.
ApiComparison compare_trials(const ApiTrial& vulkan, const ApiTrial& hip);

}  // namespace ridge
