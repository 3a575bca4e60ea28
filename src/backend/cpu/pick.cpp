// The pick op on the CPU: each thread scans a share of the logits, and their candidates are merged.

#include <algorithm>
#include <cmath>

#include "backend/cpu/threaded_ops.h"
#include "base/arithmetic.h"

namespace ridge::cpu {
namespace {

// Fewer logits are not worth another thread.
constexpr uint32_t kLeastShare = 8192;

Candidates merge(std::span<const PartialPick> partials, const Output& output) {
  const double peak = std::ranges::max_element(partials, {}, &PartialPick::peak)->peak;
  double total = 0;
  std::vector<Candidate> best;
  for (const PartialPick& partial : partials) {
    total += partial.total * std::exp((partial.peak - peak) * output.inverse_temperature);
    best.insert(best.end(), partial.best, partial.best + partial.count);
  }
  std::ranges::partial_sort(best, best.begin() + output.candidates, ranks_before);
  best.resize(output.candidates);
  return {std::move(best), static_cast<float>(peak * output.inverse_temperature + std::log(total))};
}

}  // namespace

std::vector<Candidates> pick(const Pick& op, const Step& step, const InstructionSet& kernels, ThreadPool& pool) {
  const RowView logits = step.memory.rows(op.logits);
  for (uint32_t row = 0; row < step.rows; ++row) {
    if (op.cap > 0 && step.pass != Pass::Pick) kernels.cap_logits(logits[row], op.logits.width, op.cap);
    adjust_logits(step.outputs[row], {logits[step.logits_row(row)], op.logits.width});
  }

  const size_t width = op.logits.width;
  const size_t shares = std::min<size_t>(ceil_div(pool.size(), step.rows), ceil_div(width, kLeastShare));
  std::vector<PartialPick> partials(step.rows * shares);
  pool.for_each(partials.size(), [&](size_t task, unsigned /*thread*/) {
    const size_t row = task / shares;
    const size_t share = task % shares;
    partials[task] = kernels.scan_logits(logits[step.logits_row(row)], width * share / shares,
                                         width * (share + 1) / shares, step.outputs[row]);
  });

  std::vector<Candidates> picked(step.rows);
  for (uint32_t row = 0; row < step.rows; ++row)
    picked[row] = merge({&partials[row * shares], shares}, step.outputs[row]);
  return picked;
}

}  // namespace ridge::cpu
