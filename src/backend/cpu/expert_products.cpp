#include "backend/cpu/expert_products.h"

#include <algorithm>

#include "backend/cpu/threaded_ops.h"
#include "base/arithmetic.h"

namespace ridge::cpu {
namespace {

constexpr uint32_t kBlockTokens = 48;
constexpr uint32_t kRoundTokens = 1024;  // whose operands are held at once
constexpr size_t kCacheLine = 64;

size_t operand_bytes(Operand operand, uint32_t columns) {
  return round_up(ceil_div(columns, kRunColumns) * run_bytes(operand), kCacheLine);
}

}  // namespace

size_t packed_bytes(const Expert& expert) {
  return TiledMatrix::bytes(expert.gate) + TiledMatrix::bytes(expert.up) + TiledMatrix::bytes(expert.down);
}

void pack_expert(const Expert& expert, std::byte* target, ThreadPool& pool) {
  constexpr size_t kStretch = size_t{64} << 10;
  const size_t bytes = packed_bytes(expert);
  pool.for_each(ceil_div(bytes, kStretch), [&](size_t i, unsigned /*thread*/) {
    std::fill_n(target + i * kStretch, std::min(kStretch, bytes - i * kStretch), std::byte{0});
  });
  for (const Matrix* matrix : {&expert.gate, &expert.up, &expert.down}) {
    const TiledMatrix packed(*matrix, target, pool);
    target += TiledMatrix::bytes(*matrix);
  }
}

// Some tokens of one job.
struct ExpertProducts::Block {
  const Expert* expert;
  const std::byte* packed;
  std::span<const ExpertJob::Token> tokens;
  OperandBlock gate;
  OperandBlock up;  // the same, unless only one of the two matrices is of floats
  OperandBlock down;
  RowView hidden;
};

ExpertProducts::ExpertProducts(const Mixture& op, const InstructionSet& kernels, Precision precision)
    : op_(op),
      kernels_(kernels),
      integers_(precision == Precision::Fast ? Operand::Int8 : Operand::Int16),
      first_{.input = op.input, .norm = op.norm},
      second_{.input = {.width = op.hidden()}} {}

size_t ExpertProducts::scratch_bytes(const Mixture& op) {
  const size_t widest = operand_bytes(Operand::Float, op.input.width) + operand_bytes(Operand::Float, op.hidden());
  return 2 * widest * kRoundTokens;
}

void ExpertProducts::add(std::span<const ExpertJob> jobs, RowView input, RowView output, ThreadPool& pool,
                         std::byte* scratch) const {
  std::vector<Block> blocks;
  std::byte* next = scratch;
  size_t held = 0;
  for (const ExpertJob& job : jobs) {
    for (std::span tokens(job.tokens); !tokens.empty();) {
      const size_t count = ceil_div(tokens.size(), ceil_div(tokens.size(), kBlockTokens));
      if (held + count > kRoundTokens) {
        run(blocks, input, output, pool);
        blocks.clear();
        next = scratch;
        held = 0;
      }
      blocks.push_back(make_block(job, tokens.first(count), next));
      held += count;
      tokens = tokens.subspan(count);
    }
  }
  run(blocks, input, output, pool);
}

ExpertProducts::Block ExpertProducts::make_block(const ExpertJob& job, std::span<const ExpertJob::Token> tokens,
                                                 std::byte*& scratch) const {
  const auto take = [&](const Matrix& matrix) {
    const Operand type = is_float(matrix.type) ? Operand::Float : integers_;
    const OperandBlock operand{type, scratch, ceil_div(matrix.columns, kRunColumns),
                               static_cast<uint32_t>(tokens.size())};
    scratch += tokens.size() * operand_bytes(type, matrix.columns);
    return operand;
  };
  const Expert& expert = op_.experts[job.expert];
  Block block{&expert, job.packed, tokens, take(expert.gate)};
  block.up = is_float(expert.up.type) == is_float(expert.gate.type) ? block.gate : take(expert.up);
  block.down = take(expert.down);
  block.hidden = {reinterpret_cast<float*>(scratch), round_up(op_.hidden(), kTileRows)};
  scratch += tokens.size() * block.hidden.stride * sizeof(float);
  return block;
}

void ExpertProducts::run(std::span<const Block> blocks, RowView input, RowView output, ThreadPool& pool) const {
  pool.for_each(blocks.size(), [&](size_t index, unsigned /*thread*/) {
    const Block& block = blocks[index];
    for (uint32_t i = 0; i < block.tokens.size(); ++i) {
      const float* row = input[block.tokens[i].row];
      prepare_for(block.expert->gate, kernels_, first_, row, block.gate, i);
      if (block.up.data != block.gate.data) prepare_for(block.expert->up, kernels_, first_, row, block.up, i);
    }
  });
  const uint32_t hidden_tiles = ceil_div(op_.hidden(), kTileRows);
  pool.for_each(blocks.size() * hidden_tiles, [&](size_t task, unsigned /*thread*/) {
    compute_hidden(blocks[task / hidden_tiles], task % hidden_tiles);
  });
  pool.for_each(blocks.size(), [&](size_t index, unsigned /*thread*/) {
    const Block& block = blocks[index];
    for (uint32_t i = 0; i < block.tokens.size(); ++i)
      prepare_for(block.expert->down, kernels_, second_, block.hidden[i], block.down, i);
  });
  // Neighbouring tiles go together, so that a thread reads longer stretches of each expert.
  const uint32_t tiles = ceil_div(op_.output.width, kTileRows);
  const uint32_t together = std::max(tiles / (2 * pool.size()), 1U);
  pool.for_each(ceil_div(tiles, together), [&](size_t task, unsigned /*thread*/) {
    const uint32_t first = task * together;
    for (const Block& block : blocks) {
      for (uint32_t tile = first; tile < std::min(first + together, tiles); ++tile) add_down(block, tile, output);
    }
  });
}

void ExpertProducts::multiply(const Matrix& matrix, std::span<const float> bias, const std::byte* packed, uint32_t tile,
                              const OperandBlock& operand, float* sums) const {
  const size_t tile_bytes = TiledMatrix::bytes(matrix) / ceil_div(matrix.rows, kTileRows);
  start_sums(bias, tile, operand.tokens, sums);
  kernels_.multiply_tile(matrix.type, packed + tile * tile_bytes, operand, sums);
}

void ExpertProducts::compute_hidden(const Block& block, uint32_t tile) const {
  alignas(kCacheLine) float gates[kBlockTokens * kTileRows];
  alignas(kCacheLine) float sums[kBlockTokens * kTileRows];
  const Expert& expert = *block.expert;
  multiply(expert.gate, expert.gate_bias, block.packed, tile, block.gate, gates);
  multiply(expert.up, expert.up_bias, block.packed + TiledMatrix::bytes(expert.gate), tile, block.up, sums);
  kernels_.store_tile(op_.gating, sums, gates, block.tokens.size(),
                      {block.hidden.first + size_t{tile} * kTileRows, block.hidden.stride});
}

void ExpertProducts::add_down(const Block& block, uint32_t tile, RowView output) const {
  alignas(kCacheLine) float sums[kBlockTokens * kTileRows];
  const Expert& expert = *block.expert;
  const std::byte* packed = block.packed + TiledMatrix::bytes(expert.gate) + TiledMatrix::bytes(expert.up);
  multiply(expert.down, expert.down_bias, packed, tile, block.down, sums);
  const uint32_t columns = std::min(kTileRows, op_.output.width - tile * kTileRows);
  for (size_t i = 0; i < block.tokens.size(); ++i) {
    float* target = output[block.tokens[i].row] + size_t{tile} * kTileRows;
    for (uint32_t j = 0; j < columns; ++j) target[j] += block.tokens[i].weight * sums[i * kTileRows + j];
  }
}

}  // namespace ridge::cpu
