#pragma once

// Restates what a sampler will ask of the model's logits for those of a drafter.

#include <cstdint>
#include <span>

#include "engine/sampler.h"
#include "graph/plan.h"

namespace ridge {

// Asks for `count` drafts that are drawn as the sampler will draw, with its present penalties. Without a sampler, each
// is the likeliest token. The drafter's logits have `width` columns, which stand for `columns` and then for `listed`.
Output draft_request(const Sampler* sampler, uint32_t count, const DraftColumns& columns, uint32_t width,
                     std::span<const uint32_t> listed);

}  // namespace ridge
