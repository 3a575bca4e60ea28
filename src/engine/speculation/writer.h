#pragma once

// One reply's share of a decode step.

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "engine/sampler.h"
#include "engine/sequence.h"
#include "engine/speculation/drafter.h"

namespace ridge {

struct Writer {
  Sequence& sequence;
  Drafter& drafter;
  uint32_t token = 0;  // drawn, but not yet read
  // What to ask of the device after it. Without this, `request` is called while the layers run.
  std::optional<Output> output;

  // Draws the reply's next token. It returns nothing unless that token alone is to be read next.
  std::function<std::optional<uint32_t>(const Candidates&, const Sampler::ReadLogits&)> draw;
  // As `output`, after the latest token. Nothing ends the reply's share of the step.
  std::function<std::optional<Output>()> request;
  // Called in place of `draw` if `request` gives nothing. The logits are fit for Engine::pick_from.
  std::function<void(const Sampler::ReadLogits&)> postpone;
  // As Job::forced_tokens. It may be left out.
  std::function<std::vector<uint32_t>()> forced_tokens;
  const Sampler* sampler = nullptr;  // as Job::sampler
};

}  // namespace ridge
