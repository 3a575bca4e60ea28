#pragma once

// The mixture-of-experts op on the CPU.

#include "backend/cpu/expert_products.h"
#include "backend/cpu/threaded_ops.h"

namespace ridge::cpu {

// A whole mixture: routing, and then every expert that was chosen.
class RoutedExperts {
 public:
  // Repacks the weights into `memory`, which holds weight_bytes(op) zeros.
  RoutedExperts(const Mixture& op, const InstructionSet& kernels, Precision precision, std::byte* memory,
                ThreadPool& pool);

  static size_t weight_bytes(const Mixture& op);

  // Needs ExpertProducts::scratch_bytes.
  void run(const Step& step, const Workspace& workspace) const;

 private:
  std::vector<float> logits(RowView input, uint32_t rows, const Workspace& workspace) const;

  const Mixture& op_;
  const InstructionSet& kernels_;
  Project normed_;
  TiledMatrix router_;
  std::vector<const std::byte*> experts_;
  ExpertProducts products_;
};

}  // namespace ridge::cpu
