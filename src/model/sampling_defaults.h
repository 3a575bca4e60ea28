#pragma once

// What a model's publisher says about drawing its tokens.

#include "model/model.h"

namespace ridge {

// A file has room for one set of values, but a publisher may recommend one for each mode.
struct ModeSampling {
  SamplingDefaults thinking;  // where the file has no value
  SamplingDefaults direct;    // in place of the file's
};

// Fills in the model's sampling values and suppressed tokens. It must have its vocabulary's size.
void read_sampling(const Checkpoint& checkpoint, const ModeSampling& modes, Model& model);

}  // namespace ridge
