#include "backend/host/block_ops.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "backend/host/row_math.h"

namespace ridge {

void tap(const Tap& op, const Step& step) {
  const size_t width = op.output.width;
  for (uint32_t row = 0; row < step.rows; ++row) {
    const float* input = step.memory.rows(op.input)[row];
    const std::span output(step.memory.rows(op.output)[row], width);
    std::copy_n(input, width, output.begin());
    if (op.streams() == 1) continue;
    for (size_t i = width; i < op.input.width; ++i) output[i % width] += input[i];
    for (float& value : output) value /= static_cast<float>(op.streams());
  }
}

void convolve_block(const BlockConvolution& op, const Step& step) {
  const size_t width = op.input.width;
  const size_t groups = width / op.group;
  std::vector<float> inputs(step.rows * width);
  uint32_t row = 0;
  for (const Span& span : step.spans) {
    for (uint32_t place = 0; place < span.rows; ++place, ++row) {
      const std::span input(&inputs[row * width], width);
      std::copy_n(step.memory.rows(op.input)[row], width, input.begin());
      if (op.norm) normalise(input, *op.norm);

      const float* changes = step.memory.rows(op.changes)[row];
      float* output = step.memory.rows(op.output)[row];
      if (!op.adds) std::fill_n(output, width, 0.0F);
      for (size_t back = 0; back < std::min(op.taps(), place + 1); ++back) {
        for (size_t i = 0; i < width; ++i) {
          const float factor = op.base[back * width + i] + changes[back * groups + i / op.group];
          output[i] += factor * inputs[(row - back) * width + i];
        }
      }
    }
  }
}

void link_chain(const ChainLink& op, const Step& step) {
  uint32_t first = 0;
  for (size_t span = 0; span < step.spans.size(); first += step.spans[span++].rows) {
    float* logits = step.memory.rows(op.logits)[first + op.first_row + step.draft];
    const float* bias = step.memory.rows(op.bias)[step.draft == 0 ? first : span];
    for (uint32_t i = 0; i < op.logits.width; ++i)
      logits[i] = (op.cap > 0 ? op.cap * std::tanh(logits[i] / op.cap) : logits[i]) + bias[i];
    std::copy_n(logits, op.logits.width, step.memory.rows(op.output)[span]);
  }
}

}  // namespace ridge
