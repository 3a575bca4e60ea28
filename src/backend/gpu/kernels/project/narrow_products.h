#pragma once

// A projection of a few tokens, for which reading the weights is the main cost.

#include "backend/gpu/kernels/project/projection.h"

namespace ridge::gpu {

class NarrowProducts {
 public:
  // Reserves room to round so many tokens for the direct variants.
  NarrowProducts(const Projection& projection, uint32_t direct_tokens);

  // What the op before could round for a direct variant, if it takes nothing but rounding.
  std::optional<RoundedInput> rounded_input() const;

  void encode(const ProjectVariant& variant, const BatchShape& shape, Dispatches& dispatches) const;

 private:
  uint32_t units() const { return ceil_div(projection_.columns(), kUnitColumns); }
  const MatrixLayout& layout() const;
  Dispatch matvec(const ProjectVariant& variant, const Product& product, uint32_t tokens) const;
  Dispatch direct(const ProjectVariant& variant, const Product& product, const BatchShape& shape) const;
  Dispatch round_units(const Product& product, uint32_t tokens) const;

  const Projection& projection_;
  BufferId rounded_ = 0;
};

}  // namespace ridge::gpu
