#pragma once

// How a GPU back end reaches the CPU's expert kernels without depending on them.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/backend.h"

namespace ridge {

class ThreadPool;

// One expert's share of a batch.
struct ExpertJob {
  struct Token {
    uint32_t row = 0;
    float weight = 0;
  };

  uint32_t expert = 0;
  const std::byte* packed = nullptr;  // as graph/packed_expert.h says
  std::vector<Token> tokens;
};

// Computes experts on the processor, for a GPU that has no room for them.
class HostExperts {
 public:
  virtual ~HostExperts() = default;

  virtual ThreadPool& threads() = 0;

  // Adds the jobs' weighted results to `sums`. Both arrays have whole rows of the op's width, the inputs not yet
  // normed.
  virtual void run(const Mixture& op, std::span<const ExpertJob> jobs, Precision precision, const float* inputs,
                   float* sums) = 0;
};

}  // namespace ridge
