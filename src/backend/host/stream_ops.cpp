#include "backend/host/stream_ops.h"

#include <algorithm>
#include <vector>

#include "backend/host/row_math.h"
#include "base/thread_pool.h"

namespace ridge {
namespace {

// One stream's Z is `gate` times the value, and N(Z) is `factor` times the value and the norm's weight.
struct Agreement {
  float gate = 0;
  float factor = 0;
};

Agreement agreement(const NgramMix& op, const Step& step, size_t row, size_t stream) {
  const size_t width = op.value.width;
  const auto normalised = [&](Slice slice, const Norm& norm) {
    const float* first = step.memory.rows(slice)[row] + stream * width;
    std::vector<float> values(first, first + width);
    normalise(values, norm, stream * width);
    return values;
  };
  const float a = dot(normalised(op.key, op.key_norm).data(), normalised(op.output, op.query_norm).data(), width) /
                  std::sqrt(static_cast<float>(width));
  const float gate = sigmoid(a == 0 ? 0 : std::copysign(std::sqrt(std::max(std::abs(a), 1e-6F)), a));
  const float* value = step.memory.rows(op.value)[row];
  return {gate, gate / std::sqrt(gate * gate * dot(value, value, width) / width + op.convolution_norm.epsilon)};
}

void mix_span(const NgramMix& op, const Step& step, const Span& span, size_t first_row, ThreadPool& pool) {
  const size_t width = op.value.width;
  const size_t streams = op.streams();
  const RowView values = step.memory.rows(op.value);
  const auto remembered = [&](uint32_t position) {
    return step.memory.slots(step.op).at<float>(span.slot) + size_t{position % op.ring_tokens()} * op.ring_floats();
  };
  std::vector<Agreement> found(span.rows * streams);
  pool.for_each(found.size(), [&](size_t i, unsigned /*thread*/) {
    found[i] = agreement(op, step, first_row + i / streams, i % streams);
  });

  pool.for_each(found.size(), [&](size_t i, unsigned /*thread*/) {
    const uint32_t token = i / streams;
    const size_t first = i % streams * width;
    std::vector<float> sums(width);
    for (uint32_t tap = 0; tap < op.taps; ++tap) {
      const uint32_t back = (op.taps - 1 - tap) * op.dilation;
      if (back > span.position + token) continue;
      const float* value = back <= token ? values[first_row + token - back] : remembered(span.position + token - back);
      const float factor = back <= token ? found[i - back * streams].factor : value[width + i % streams];
      for (size_t c = 0; c < width; ++c) sums[c] += op.convolution[(first + c) * op.taps + tap] * factor * value[c];
    }
    float* output = step.memory.rows(op.output)[first_row + token] + first;
    for (size_t c = 0; c < width; ++c) {
      const float convolved = sums[c] * op.convolution_norm.weight[first + c];
      output[c] += found[i].gate * values[first_row + token][c] + convolved * sigmoid(convolved);
    }
  });

  for (uint32_t token = span.rows - std::min(span.rows, op.ring_tokens()); token < span.rows; ++token) {
    float* factors = std::copy_n(values[first_row + token], width, remembered(span.position + token));
    for (size_t stream = 0; stream < streams; ++stream) factors[stream] = found[token * streams + stream].factor;
  }
}

}  // namespace

void compute(const Spread& op, const Step& step, ThreadPool& pool) {
  const size_t width = op.streams.width / op.count;
  pool.for_each(size_t{step.rows} * op.count, [&](size_t task, unsigned /*thread*/) {
    const size_t row = task / op.count;
    const size_t first = task % op.count * width;
    float* stream = step.memory.rows(op.streams)[row] + first;
    if (op.branch && op.strengths) {
      const float* branch = step.memory.rows(*op.branch)[row];
      const float strength = 2 * sigmoid(step.memory.rows(*op.strengths)[row][task % op.count]);
      for (size_t i = 0; i < width; ++i) stream[i] += strength * branch[i];
    } else if (op.branch) {
      std::copy_n(step.memory.rows(*op.branch)[row], width, stream);
    }
    if (!op.norm) return;
    const std::span output(step.memory.rows(op.output)[row] + first, width);
    std::copy_n(stream, width, output.begin());
    normalise(output, *op.norm, first);
  });
}

void compute(const Silu& op, const Step& step, ThreadPool& pool) {
  pool.for_each(step.rows, [&](size_t row, unsigned /*thread*/) {
    for (float& value : std::span(step.memory.rows(op.output)[row], op.output.width)) value *= sigmoid(value);
  });
}

void compute(const Blend& op, const Step& step, ThreadPool& pool) {
  const size_t runs = op.output.width / kColumnAlignment;
  pool.for_each(step.rows * runs, [&](size_t task, unsigned /*thread*/) {
    const size_t row = task / runs;
    const float* streams = step.memory.rows(op.streams)[row];
    const float* gates = step.memory.rows(op.gates)[row];
    for (size_t i = task % runs * kColumnAlignment; i < (task % runs + 1) * kColumnAlignment; ++i) {
      float sum = 0;
      for (size_t at = i; at < op.streams.width; at += op.output.width) sum += sigmoid(gates[at]) * streams[at];
      step.memory.rows(op.output)[row][i] = sum;
      step.memory.rows(op.branch)[row][i] = 0;
    }
  });
}

void compute(const NgramMix& op, const Step& step, ThreadPool& pool) {
  size_t first_row = 0;
  for (const Span& span : step.spans) {
    mix_span(op, step, span, first_row, pool);
    first_row += span.rows;
  }
}

}  // namespace ridge
