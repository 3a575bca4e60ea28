#include "backend/host/tower_ops.h"

#include <algorithm>
#include <vector>

#include "backend/host/row_math.h"
#include "base/thread_pool.h"

namespace ridge {
namespace {

void turn_pairs(std::span<float> head, const float* turns, size_t gap) {
  for (size_t run = 0; run < head.size(); run += 2 * gap) {
    for (size_t i = run; i < run + gap; ++i, turns += 2) {
      const float first = head[i];
      const float second = head[i + gap];
      head[i] = first * turns[0] - second * turns[1];
      head[i + gap] = first * turns[1] + second * turns[0];
    }
  }
}

}  // namespace

void compute(const TurnHeads& op, const Step& step, ThreadPool& pool) {
  pool.for_each(step.rows, [&](size_t row, unsigned /*thread*/) {
    for (size_t first = 0; first < op.output.width; first += op.head_size) {
      const std::span head(step.memory.rows(op.output)[row] + first, op.head_size);
      if (op.norm) normalise(head, *op.norm);
      if (op.turns) turn_pairs(head, step.memory.rows(*op.turns)[row], op.gap);
    }
  });
}

void compute(const Clamp& op, const Step& step, ThreadPool& pool) {
  pool.for_each(step.rows, [&](size_t row, unsigned /*thread*/) {
    const float* input = step.memory.rows(op.input)[row];
    std::vector<float> values(input, input + op.input.width);
    if (op.norm) normalise(values, *op.norm);
    float* output = step.memory.rows(op.output)[row];
    for (size_t i = 0; i < values.size(); ++i)
      output[i] = std::clamp(values[i], op.lowest, op.highest) * (op.gated ? tanh_gelu(output[i]) : 1);
  });
}

void compute(const MergeRows& op, const Step& step, ThreadPool& pool) {
  const RowView input = step.memory.rows(op.input);
  const size_t width = op.input.width;
  pool.for_each(step.rows, [&](size_t row, unsigned /*thread*/) {
    float* output = step.memory.rows(op.output)[row];
    if (op.averages()) std::ranges::copy(op.bias, output);
    for (size_t part = 0; part < op.count; ++part) {
      const float* values = input[row * op.count + part];
      if (op.averages()) {
        for (size_t i = 0; i < width; ++i) output[i] += op.scale[i] * values[i] / op.count;
      } else {
        std::copy_n(values, width, output + part * width);
      }
    }
  });
}

}  // namespace ridge
