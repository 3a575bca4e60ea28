#pragma once

// The biases of a mixture's experts. All of them stay on the device, wherever their weights are.

#include "backend/gpu/kernels/experts/expert_layout.h"

namespace ridge::gpu {

// Each expert has a row, with its products' biases one after another, in the order of their tiles' rows.
class ExpertBiases {
 public:
  ExpertBiases(const Mixture& op, const ExpertLayout& layout, Resources& resources);

  BufferId buffer() const { return buffer_; }
  params::View view(const ExpertLayout::Product& product) const;

 private:
  uint32_t hidden_;  // rows of gate and up, and of down, with their tiles' padding
  uint32_t width_;
  BufferId buffer_;
};

}  // namespace ridge::gpu
