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

// Some tokens of one job.
struct ExpertProducts::Block {
  const Expert* expert;
  const std::byte* packed;
  PackedExpert layout;
  std::span<const ExpertJob::Token> tokens;
  OperandBlock gate;
  OperandBlock up;  // the same, unless only one of the two matrices is of floats
  OperandBlock down;
  RowView hidden;

  // The first weights that a tile of the hidden layer needs, and a tile of the output.
  const std::byte* gate_tile(uint32_t tile) const {
    return packed + layout.gate().offset(layout.interleaved() ? 2 * tile : tile);
  }
  const std::byte* down_tile(uint32_t tile) const { return packed + layout.down().offset(tile); }
};

ExpertProducts::ExpertProducts(const Mixture& op, const InstructionSet& kernels, Precision precision)
    : op_(op),
      kernels_(kernels),
      integers_(precision == Precision::Exact ? Operand::Int16 : Operand::Int8),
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
  Block block{&expert, job.packed, PackedExpert(op_, job.expert), tokens, take(expert.gate)};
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
  const size_t hidden_tasks = blocks.size() * hidden_tiles;
  pool.for_each(hidden_tasks, [&](size_t task, unsigned /*thread*/) {
    const size_t next = std::min(task + 1, hidden_tasks - 1);
    compute_hidden(blocks[task / hidden_tiles], task % hidden_tiles,
                   blocks[next / hidden_tiles].gate_tile(next % hidden_tiles));
  });
  pool.for_each(blocks.size(), [&](size_t index, unsigned /*thread*/) {
    const Block& block = blocks[index];
    for (uint32_t i = 0; i < block.tokens.size(); ++i)
      prepare_for(block.expert->down, kernels_, second_, block.hidden[i], block.down, i);
  });
  // Neighbouring tiles go together, so that a thread reads longer stretches of each expert.
  const uint32_t tiles = ceil_div(op_.output.width, kTileRows);
  const uint32_t together = std::max(tiles / (4 * pool.size()), 1U);
  pool.for_each(ceil_div(tiles, together), [&](size_t task, unsigned /*thread*/) {
    const uint32_t first = task * together;
    const uint32_t end = std::min(first + together, tiles);
    for (size_t i = 0; i < blocks.size(); ++i) {
      const std::byte* after = i + 1 < blocks.size() ? blocks[i + 1].down_tile(first) : blocks[0].down_tile(end);
      for (uint32_t tile = first; tile < end; ++tile)
        add_down(blocks[i], tile, tile + 1 < end ? blocks[i].down_tile(tile + 1) : after, output);
    }
  });
}

void ExpertProducts::multiply_gate_and_up(const Block& block, uint32_t tile, const std::byte* next, float* gates,
                                          float* ups) const {
  constexpr uint32_t kHalf = kTileRows / 2;
  const Expert& expert = *block.expert;
  const PackedExpert& layout = block.layout;
  // Two interleaved tiles give the first halves of both matrices' rows, and then the second halves.
  const auto exchange_halves = [&] {
    for (size_t at = 0; layout.interleaved() && at < block.tokens.size() * kTileRows; at += kTileRows)
      std::swap_ranges(gates + at + kHalf, gates + at + kTileRows, ups + at);
  };
  start_sums(expert.gate_bias, tile, block.tokens.size(), gates);
  start_sums(expert.up_bias, tile, block.tokens.size(), ups);
  exchange_halves();
  const std::byte* first = block.gate_tile(tile);
  const std::byte* second =
      layout.interleaved() ? first + layout.gate().bytes : block.packed + layout.up().offset(tile);
  kernels_.multiply_planar_tile(expert.gate.type, first, second, block.gate, gates);
  if (!layout.interleaved() || 2 * tile + 1 < layout.gate().count)
    kernels_.multiply_planar_tile(expert.up.type, second, next, block.up, ups);
  exchange_halves();
}

void ExpertProducts::compute_hidden(const Block& block, uint32_t tile, const std::byte* next) const {
  alignas(kCacheLine) float gates[kBlockTokens * kTileRows];
  alignas(kCacheLine) float sums[kBlockTokens * kTileRows];
  multiply_gate_and_up(block, tile, next, gates, sums);
  kernels_.store_tile(op_.gating, sums, gates, block.tokens.size(),
                      {block.hidden.first + size_t{tile} * kTileRows, block.hidden.stride});
}

void ExpertProducts::add_down(const Block& block, uint32_t tile, const std::byte* next, RowView output) const {
  alignas(kCacheLine) float sums[kBlockTokens * kTileRows];
  start_sums(block.expert->down_bias, tile, block.tokens.size(), sums);
  kernels_.multiply_planar_tile(block.expert->down.type, block.down_tile(tile), next, block.down, sums);
  const uint32_t columns = std::min(kTileRows, op_.output.width - tile * kTileRows);
  for (size_t i = 0; i < block.tokens.size(); ++i) {
    float* target = output[block.tokens[i].row] + size_t{tile} * kTileRows;
    for (uint32_t j = 0; j < columns; ++j) target[j] += block.tokens[i].weight * sums[i * kTileRows + j];
  }
}

}  // namespace ridge::cpu
