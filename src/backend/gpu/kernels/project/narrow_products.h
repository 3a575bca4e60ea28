#pragma once

// A projection of a few tokens, for which reading the weights is the main cost.

#include "backend/gpu/kernels/project/projection.h"

namespace ridge::gpu {

class NarrowProducts {
 public:
  // Reserves what the narrow ones among the variants need.
  NarrowProducts(const Projection& projection, std::span<const ProjectVariant> variants);

  void encode(const ProjectVariant& variant, uint32_t tokens, Dispatches& dispatches) const;

 private:
  Dispatch matvec(const ProjectVariant& variant, const Product& product, uint32_t tokens) const;
  Dispatch direct(const ProjectVariant& variant, const Product& product, uint32_t tokens) const;
  Dispatch round_units(const Product& product, uint32_t tokens) const;

  const Projection& projection_;
  BufferId rounded_ = 0;
  BufferId terms_ = 0;
};

}  // namespace ridge::gpu
