#include "backend/host/encoder_ops.h"

#include <algorithm>
#include <functional>

namespace ridge {
namespace {

void add_row(std::span<float> sum, const float* row) {
  std::transform(sum.begin(), sum.end(), row, sum.begin(), std::plus());
}

}  // namespace

void add_positions(const AddPositions& op, const Step& step, std::span<const uint32_t> tokens) {
  const RowView output = step.memory.rows(op.output);
  const size_t width = op.output.width;
  uint32_t row = 0;
  for (const Span& span : step.spans) {
    size_t type = 0;
    for (uint32_t place = 0; place < span.rows; ++place, ++row) {
      add_row({output[row], width}, &op.types[type * width]);
      if (op.places() > 0) add_row({output[row], width}, &op.positions[std::min(place, op.places() - 1) * width]);
      if (tokens[row] == op.separator) type = 1;
    }
  }
}

void take_means(const Mean& op, const Step& step) {
  const RowView input = step.memory.rows(op.input);
  for (uint32_t index = 0; index < step.rows; ++index) {
    const Span* span = step.spans.data();
    uint32_t first = 0;
    for (; first + span->rows <= step.outputs[index].row; ++span) first += span->rows;
    const std::span mean(step.memory.rows(op.output)[index], op.output.width);
    std::ranges::fill(mean, 0.0F);
    for (uint32_t row = first; row < first + span->rows; ++row) add_row(mean, input[row]);
    for (float& value : mean) value /= span->rows;
  }
}

}  // namespace ridge
