#pragma once

// A run of a draft head's passes on the host, in which each draft is the next pass's token.

#include <functional>
#include <vector>

#include "graph/plan.h"

namespace ridge {

using RunPass = std::function<std::vector<Candidates>(const Batch&)>;

// For a batch of Pass::FirstDraft whose outputs ask for drafts.
std::vector<Candidates> run_drafts(const DraftColumns& columns, Batch batch, const RunPass& run_pass);

}  // namespace ridge
