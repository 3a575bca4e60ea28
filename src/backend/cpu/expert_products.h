#pragma once

// The experts' matrix products on the CPU.

#include <vector>

#include "backend/cpu/instruction_sets.h"
#include "base/thread_pool.h"
#include "graph/host_experts.h"
#include "graph/packed_expert.h"

namespace ridge::cpu {

// Runs any of a mixture's experts on any of a batch's tokens.
class ExpertProducts {
 public:
  ExpertProducts(const Mixture& op, const InstructionSet& kernels, Precision precision);

  // Enough for any jobs.
  static size_t scratch_bytes(const Mixture& op);

  // Each value of the output gets its terms in the order of the jobs, whatever the threads do.
  void add(std::span<const ExpertJob> jobs, RowView input, RowView output, ThreadPool& pool, std::byte* scratch) const;

 private:
  struct Block;

  Block make_block(const ExpertJob& job, std::span<const ExpertJob::Token> tokens, std::byte*& scratch) const;
  void run(std::span<const Block> blocks, RowView input, RowView output, ThreadPool& pool) const;
  void multiply_gate_and_up(const Block& block, uint32_t tile, const std::byte* next, float* gates, float* ups) const;
  void compute_hidden(const Block& block, uint32_t tile, const std::byte* next) const;
  void add_down(const Block& block, uint32_t tile, const std::byte* next, RowView output) const;

  const Mixture& op_;
  const InstructionSet& kernels_;
  Operand integers_;
  // They tell prepare_operands how to treat a row.
  Project first_;
  Project second_;
};

}  // namespace ridge::cpu
