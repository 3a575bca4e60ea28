#pragma once

// One layout for the tensors that different writers stack, rename, or store beside the language model's.

#include <optional>
#include <string>
#include <vector>

#include "format/checkpoint.h"

namespace ridge {

struct PlainTensor : Tensor {
  std::string stack;              // the stored tensor whose rows this is a view of, if it was cut from one
  std::optional<Matrix> widened;  // of an FP8 tensor, which has no type of its own

  Matrix as_matrix() const { return widened ? *widened : matrix(); }
};

// The language model's tensors, sorted by name, with every stack of matrices cut into its parts. No weight is copied.
// With `gated_queries`, attn_q has two rows for each value of a head.
std::vector<PlainTensor> plain_tensors(const Checkpoint& checkpoint, bool gated_queries);

}  // namespace ridge
