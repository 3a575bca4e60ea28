#pragma once

// The parts of a block drafter that read only a few rows of their tables, and so run on the host.

#include <cstdint>
#include <span>

#include "graph/plan.h"

namespace ridge {

// Replaces the candidates' logits by their scores. They are tokens of the model.
void rescore(const BlockDraft::Selector& selector, std::span<const float> extras, uint32_t before,
             std::span<Candidate> candidates);

float chance_of_acceptance(const BlockDraft::Confidence& confidence, float extra, uint32_t before);

}  // namespace ridge
