#pragma once

// The experts' matrix products on the CPU.

#include <vector>

#include "backend/cpu/instruction_sets.h"
#include "base/thread_pool.h"
#include "graph/host_experts.h"

namespace ridge::cpu {

// An expert's three matrices, tiled, one after another.
size_t packed_bytes(const Expert& expert);
void pack_expert(const Expert& expert, std::byte* target, ThreadPool& pool);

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
  void multiply(const Matrix& matrix, std::span<const float> bias, const std::byte* packed, uint32_t tile,
                const OperandBlock& operand, float* sums) const;
  void compute_hidden(const Block& block, uint32_t tile) const;
  void add_down(const Block& block, uint32_t tile, RowView output) const;

  const Mixture& op_;
  const InstructionSet& kernels_;
  Operand integers_;
  // They tell prepare_operands how to treat a row.
  Project first_;
  Project second_;
};

}  // namespace ridge::cpu
