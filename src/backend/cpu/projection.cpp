// The project op on the CPU: prepares the inputs, and shares the weights' tiles out among the threads.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "backend/cpu/threaded_ops.h"
#include "base/arithmetic.h"
#include "format/rotation.h"

namespace ridge::cpu {
namespace {

// Up to this many rows, every thread prepares its own copy of the operands, which is quicker than a barrier.
constexpr uint32_t kNarrowRows = 4;

// Enough tokens to hide the unpacking of a tile, and few enough for their operands to stay in the L2 cache.
constexpr uint32_t kBlockTokens = 96;

constexpr size_t kCacheLine = 64;

bool is_float_part(const Project::Part& part) { return is_float(part.weight.type); }

uint32_t runs(const Project& op) { return ceil_div(op.input.width, kRunColumns); }

size_t token_bytes(const Project& op, Operand operand) { return round_up(runs(op) * run_bytes(operand), kCacheLine); }

// The first part that can share this one's operands.
size_t first_alike(const Project& op, const Project::Part& part) {
  const auto alike = [&](const Project::Part& other) {
    return is_float_part(other) == is_float_part(part) && take_same_inputs(other.weight, part.weight);
  };
  return std::ranges::find_if(op.parts, alike) - op.parts.begin();
}

std::vector<float> transformed_input(const Project& op, const Matrix& reader, const float* row) {
  std::vector<float> values(row, row + op.input.width);
  if (op.norm) {
    const float squares = std::transform_reduce(values.begin(), values.end(), row, 0.0F);
    const float factor = 1 / std::sqrt(squares / values.size() + op.norm->epsilon);
    for (size_t i = 0; i < values.size(); ++i) values[i] *= factor * op.norm->weight[i];
  }
  if (reader.input_scales) std::ranges::transform(values, *reader.input_scales, values.begin(), std::divides{});
  if (info(reader.type).rotated) rotate(values);
  return values;
}

}  // namespace

bool has_quantised_part(const Project& op) { return !std::ranges::all_of(op.parts, is_float_part); }

void prepare_for(const Matrix& reader, const InstructionSet& kernels, const Project& op, const float* row,
                 const OperandBlock& block, uint32_t token) {
  if (take_same_inputs(reader, Matrix{})) return kernels.prepare_operands(op, row, block, token);
  kernels.prepare_operands({op.input}, transformed_input(op, reader, row).data(), block, token);
}

void start_sums(std::span<const float> bias, uint32_t tile, uint32_t tokens, float* sums) {
  std::fill_n(sums, tokens * kTileRows, 0.0F);
  const size_t first = size_t{tile} * kTileRows;
  for (uint32_t token = 0; token < tokens && !bias.empty(); ++token)
    std::copy_n(&bias[first], std::min<size_t>(kTileRows, bias.size() - first), sums + token * kTileRows);
}

// Consecutive rows of the input, in one form after another.
struct Projection::Block {
  uint32_t first_row;
  uint32_t tokens;
  std::byte* data;
};

Projection::Projection(const Project& op, const InstructionSet& kernels, Precision precision, TiledWeights& weights)
    : op_(op), kernels_(kernels) {
  const Operand integers = precision == Precision::Fast ? Operand::Int8 : Operand::Int16;
  for (const Project::Part& part : op.parts) {
    if (const size_t alike = first_alike(op, part); alike < parts_.size()) {
      part_forms_.push_back(part_forms_[alike]);
    } else {
      part_forms_.push_back(forms_.size());
      forms_.push_back({&part.weight, is_float_part(part) ? Operand::Float : integers, token_bytes_});
      token_bytes_ += token_bytes(op, forms_.back().operand);
    }
    output_tiles_ += parts_.emplace_back(weights.repacked(part.weight)).tiles();
  }
  if (is_gated(op.epilogue)) output_tiles_ /= 2;
}

size_t Projection::scratch_bytes(const Project& op, const Capacity& capacity, unsigned threads) {
  const size_t tokens = std::max({capacity.rows, capacity.outputs, threads * kNarrowRows});
  size_t bytes = 0;
  for (size_t i = 0; i < op.parts.size(); ++i) {
    if (first_alike(op, op.parts[i]) != i) continue;
    bytes += token_bytes(op, is_float_part(op.parts[i]) ? Operand::Float : Operand::Int16);
  }
  return tokens * bytes;
}

void Projection::run(const Step& step, const Workspace& workspace) const {
  if (step.rows <= kNarrowRows) {
    run_narrow(step, workspace);
  } else {
    run_wide(step, workspace);
  }
}

void Projection::run_narrow(const Step& step, const Workspace& workspace) const {
  struct alignas(kCacheLine) Flag {
    bool set = false;
  };
  std::vector<Flag> prepared(workspace.pool.size());
  // A thread's copy lies at the same place for every op, so its cache lines stay with that thread.
  const size_t share = workspace.scratch.size() / workspace.pool.size() / kCacheLine * kCacheLine;
  workspace.pool.for_each(output_tiles_, [&, share](size_t tile, unsigned thread) {
    const Block own = block(workspace.scratch.data() + thread * share, 0, step.rows);
    if (!std::exchange(prepared[thread].set, true)) {
      for (uint32_t token = 0; token < own.tokens; ++token) prepare(step, own, token);
    }
    compute_tile(step, own, tile);
  });
}

void Projection::run_wide(const Step& step, const Workspace& workspace) const {
  const uint32_t tokens = round_up(ceil_div(step.rows, ceil_div(step.rows, kBlockTokens)), 4);
  const auto nth_block = [&](uint32_t index) {
    const uint32_t first_row = index * tokens;
    return block(workspace.scratch.data(), first_row, std::min(tokens, step.rows - first_row));
  };
  workspace.pool.for_each(
      step.rows, [&](size_t row, unsigned /*thread*/) { prepare(step, nth_block(row / tokens), row % tokens); });
  workspace.pool.for_each(size_t{ceil_div(step.rows, tokens)} * output_tiles_, [&](size_t task, unsigned /*thread*/) {
    compute_tile(step, nth_block(task / output_tiles_), task % output_tiles_);
  });
}

Projection::Block Projection::block(std::byte* scratch, uint32_t first_row, uint32_t tokens) const {
  return {first_row, tokens, scratch + first_row * token_bytes_};
}

OperandBlock Projection::operands(const Block& block, const Form& form) const {
  return {form.operand, block.data + block.tokens * form.offset, runs(op_), block.tokens};
}

void Projection::prepare(const Step& step, const Block& block, uint32_t token) const {
  const float* row = step.memory.rows(op_.input)[block.first_row + token];
  for (const Form& form : forms_) prepare_for(*form.reader, kernels_, op_, row, operands(block, form), token);
}

void Projection::compute_tile(const Step& step, const Block& block, uint32_t tile) const {
  alignas(kCacheLine) float sums[kBlockTokens * kTileRows];
  alignas(kCacheLine) float gates[kBlockTokens * kTileRows];
  const RowView output = step.memory.rows(op_.output);
  const RowView corner{output[block.first_row] + size_t{tile} * kTileRows, output.stride};

  size_t part = 0;
  if (is_gated(op_.epilogue)) multiply(part++, tile, block, gates);
  while (tile >= parts_[part].tiles()) tile -= parts_[part++].tiles();
  multiply(part, tile, block, sums);
  kernels_.store_tile(op_.epilogue, sums, gates, block.tokens, corner);
}

void Projection::multiply(size_t part, uint32_t tile, const Block& block, float* sums) const {
  start_sums(op_.parts[part].bias, tile, block.tokens, sums);
  const TiledMatrix& matrix = parts_[part];
  kernels_.multiply_tile(matrix.type(), matrix.tile(tile), operands(block, forms_[part_forms_[part]]), sums);
}

}  // namespace ridge::cpu
