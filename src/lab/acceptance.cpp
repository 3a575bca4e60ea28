#include "lab/acceptance.h"

#include <algorithm>

#include "graph/drafting.h"

namespace ridge {
namespace {

constexpr uint32_t kSeeds = 32;

}  // namespace

Acceptance acceptance_at(uint32_t position, std::span<const float> model, std::span<const float> drafter,
                         SamplingSettings settings) {
  const Output wanted = Sampler(settings, model.size()).request(0);
  const Candidates found = candidates_in(model, wanted);
  const Candidates guessed = candidates_in(drafter, wanted);
  const auto read_logits = [&](std::span<float> row) { std::ranges::copy(model, row.begin()); };
  Acceptance acceptance;
  for (uint32_t i = 0; i < kSeeds; ++i) {
    settings.seed = uint64_t{position} * kSeeds + i;
    Sampler sampler(settings, model.size());
    const std::optional<uint32_t> draft = draw_draft(sampler.draft_request(1), 0, guessed.best, guessed.log_sum_exp);
    const uint32_t token = sampler.draw(found, read_logits);
    if (token == guessed.best[0].token) acceptance.likeliest += 1.0 / kSeeds;
    if (token == draft) acceptance.sampled += 1.0 / kSeeds;
  }
  return acceptance;
}

}  // namespace ridge
