// The gated delta rule on the CPU: shares its heads out among the threads.

#include "backend/cpu/threaded_ops.h"

namespace ridge::cpu {

DeltaRule::DeltaRule(const DeltaNet& op, const InstructionSet& kernels)
    : op_(op), kernels_(kernels), convolution_(op.convolution.size()) {
  for (size_t channel = 0; channel < op.mixed.width; ++channel) {
    for (size_t tap = 0; tap < op.taps; ++tap) {
      convolution_[tap * op.mixed.width + channel] = op.convolution[channel * op.taps + tap];
    }
  }
}

// No channel belongs to two key heads, so the convolution needs no barrier of its own.
void DeltaRule::run(const Step& step, ThreadPool& pool) const {
  std::vector<DeltaSpan> spans;
  uint32_t row = 0;
  for (const Span& span : step.spans) {
    spans.push_back({op_, step, span, row, convolution_.data()});
    row += span.rows;
  }
  pool.for_each(spans.size() * op_.key_heads, [&](size_t task, unsigned /*thread*/) {
    kernels_.run_delta_heads(spans[task % spans.size()], task / spans.size());
  });
}

}  // namespace ridge::cpu
