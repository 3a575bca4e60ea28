#pragma once

// Reads Flash-Next's n-gram embeddings.

#include <vector>

#include "graph/ops.h"
#include "model/weights.h"

namespace ridge {

// Which layers start by adding n-gram embeddings.
std::vector<bool> ngram_layers(const Settings& settings, const Shape& shape);

// The table and the hash of one of those. The op lacks its output. No row is read.
NgramEmbed read_ngram_table(const Settings& settings, Weights& weights, const Weights::Scope& layer);

}  // namespace ridge
