// How often a drafter's token would be the one that the sampler draws from the model.

#pragma once

#include <cstdint>
#include <span>

#include "engine/sampler.h"

namespace ridge {

// Fractions of the draws.
struct Acceptance {
  double likeliest = 0;  // if the draft is the drafter's top token
  double sampled = 0;    // if it is drawn with the sampler's noise, as in decoding
};

// For the two rows of logits of one position, over a fixed set of seeds. The logits must have a finite softmax.
Acceptance acceptance_at(uint32_t position, std::span<const float> model, std::span<const float> drafter,
                         SamplingSettings settings);

}  // namespace ridge
