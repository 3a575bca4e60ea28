#pragma once

// Looks up n-gram embeddings, whose table stays in the model's file.

#include <cstddef>

#include "graph/batch.h"
#include "graph/ops.h"

namespace ridge {

// Computes the op on the host, for every back end. The output's rows lie `stride` floats apart.
void look_up_ngrams(const NgramEmbed& op, const Batch& batch, float* output, size_t stride);

// Whether the bytes that start here are a table, which is too large to read whole.
bool is_ngram_table(std::span<const Op> ops, const std::byte* data);

}  // namespace ridge
