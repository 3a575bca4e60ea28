#pragma once

// Qwen3.5 9B's shapes, or a part of them, with random weights in Q4_K, so that a device can be tried without a file.

#include <cstdint>

#include "base/page_buffer.h"
#include "graph/plan.h"

namespace ridge {

struct SampleSize {
  static constexpr uint32_t kAllLayers = 32;
  static constexpr uint32_t kFewestLayers = 4;  // three of the delta rule and one of attention
  static constexpr uint32_t kFullWidth = 4096;
  static constexpr uint32_t kLeastWidth = 256;

  // The vocabulary shrinks with both, so that a token's work stays in proportion to the layers.
  uint32_t layers = kAllLayers;
  uint32_t width = kFullWidth;

  // Takes away layers, and then width. False if nothing is left to take.
  bool shrink();
};

class SampleModel {
 public:
  // Its weights take no memory, and are 0, until `fill`.
  explicit SampleModel(SampleSize size);

  void fill();

  const Plan& plan() const { return plan_; }

  // The kinds of op that have variants but are not in the 9B: experts and sparse attention.
  const Plan& other_ops() const { return other_ops_; }

 private:
  Matrix matrix(uint32_t rows, uint32_t columns);
  Slice add_attention(PlanBuilder& builder, Slice stream);
  Slice add_delta_rule(PlanBuilder& builder, Slice stream);
  Plan build_plan();
  Plan build_other_ops();

  // A size of the whole model, at this one's width.
  uint32_t scaled(uint32_t full) const;

  SampleSize size_;
  uint32_t vocabulary_;
  PageBuffer blocks_;  // each matrix is a window on these, one block further on than the last
  uint32_t matrices_ = 0;
  Plan plan_;
  Plan other_ops_;
};

}  // namespace ridge
