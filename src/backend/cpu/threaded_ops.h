#pragma once

// The ops, each cut into tasks for the pool. An op's scratch_bytes is what it needs of Workspace::scratch.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backend/cpu/instruction_sets.h"
#include "backend/cpu/tiled_weights.h"
#include "base/page_buffer.h"
#include "base/thread_pool.h"

namespace ridge::cpu {

struct Workspace {
  ThreadPool& pool;
  PageBuffer scratch;
};

class Projection {
 public:
  Projection(const Project& op, const InstructionSet& kernels, Precision precision, TiledWeights& weights);

  static size_t scratch_bytes(const Project& op, const Capacity& capacity, unsigned threads);

  void run(const Step& step, const Workspace& workspace) const;

 private:
  // One way in which parts read the input.
  struct Form {
    const Matrix* reader;
    Operand operand;
    size_t offset;  // of one token's operands, among those of all forms
  };
  struct Block;

  Block block(std::byte* scratch, uint32_t first_row, uint32_t tokens) const;
  OperandBlock operands(const Block& block, const Form& form) const;
  void prepare(const Step& step, const Block& block, uint32_t token) const;
  void compute_tile(const Step& step, const Block& block, uint32_t tile) const;
  void multiply(size_t part, uint32_t tile, const Block& block, float* sums) const;
  void run_narrow(const Step& step, const Workspace& workspace) const;
  void run_wide(const Step& step, const Workspace& workspace) const;

  const Project& op_;
  const InstructionSet& kernels_;
  std::vector<Form> forms_;
  size_t token_bytes_ = 0;
  std::vector<size_t> part_forms_;
  std::vector<TiledMatrix> parts_;
  uint32_t output_tiles_ = 0;
};

bool has_quantised_part(const Project& op);

// As InstructionSet::prepare_operands, but also scales and rotates the row if the matrix that will read it wants that.
void prepare_for(const Matrix& reader, const InstructionSet& kernels, const Project& op, const float* row,
                 const OperandBlock& block, uint32_t token);

// Sets a tile's sums, which are [token][kTileRows], to their rows' biases, or to 0 if there are none.
void start_sums(std::span<const float> bias, uint32_t tile, uint32_t tokens, float* sums);

size_t attention_scratch_bytes(const Attention& op, const Capacity& capacity, unsigned threads);
void attend(const Attention& op, const Step& step, const InstructionSet& kernels, const Workspace& workspace);

class DeltaRule {
 public:
  DeltaRule(const DeltaNet& op, const InstructionSet& kernels);

  void run(const Step& step, ThreadPool& pool) const;

 private:
  const DeltaNet& op_;
  const InstructionSet& kernels_;
  std::vector<float> convolution_;  // [tap][channel]
};

void layer_norm(const LayerNorm& op, const Step& step, const InstructionSet& kernels, ThreadPool& pool);
void activate(const Activate& op, const Step& step, const InstructionSet& kernels, ThreadPool& pool);
void attend_fully(const FullAttention& op, const Step& step, const InstructionSet& kernels, ThreadPool& pool);

std::vector<Candidates> pick(const Pick& op, const Step& step, const InstructionSet& kernels, ThreadPool& pool);

}  // namespace ridge::cpu
