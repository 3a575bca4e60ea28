#pragma once

// A plan as buffers to allocate and dispatches to record. It touches no device.

#include <memory>
#include <vector>

#include "backend/gpu/kernels/kernel.h"

namespace ridge::gpu {

class LoweredPlan {
 public:
  LoweredPlan(const Features& features, const Plan& plan, const LoadOptions& options);

  // Lets the kernels take what the memory limit leaves over.
  void spend_spare_memory(uint64_t free_memory);

  Dispatches preparation() const;

  // Of the pass's ops: the trunk's if the shape has rows, then the head's if it has outputs. A run of drafts repeats
  // the draft head's for each.
  Dispatches step(const BatchShape& shape) const;

  const Context& context() const { return context_; }

 private:
  void add_pass(const BatchShape& shape, Dispatches& dispatches) const;

  Context context_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
};

}  // namespace ridge::gpu
