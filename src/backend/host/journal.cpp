#include "backend/host/journal.h"

#include <algorithm>

#include "backend/host/host_program.h"

namespace ridge {
namespace {

size_t row_floats(const Op& op) {
  const auto* delta = std::get_if<DeltaNet>(&op);
  return delta == nullptr ? 0 : delta->mixed.width + delta->alpha.width + delta->beta.width;
}

}  // namespace

Journal::Journal(const Plan& plan, const Capacity& capacity) : memory_(bytes(plan, capacity)) {
  auto* next = memory_.data<float>();
  for (uint32_t op = 0; op < plan.ops.size(); ++op) {
    rows_[op] = next;
    next += row_floats(plan.ops[op]) * capacity.verified_rows;
  }
}

size_t Journal::bytes(const Plan& plan, const Capacity& capacity) {
  size_t floats = 0;
  for (const Op& op : plan.ops) floats += row_floats(op);
  return floats * capacity.verified_rows * sizeof(float);
}

void Journal::record(const DeltaNet& op, const Step& step) const {
  float* next = rows_.at(step.op);
  for (uint32_t row = 0; row < step.rows; ++row) {
    for (const Slice slice : {op.mixed, op.alpha, op.beta}) {
      next = std::copy_n(step.memory.rows(slice)[row], slice.width, next);
    }
  }
}

std::vector<Span> Journal::restore(const DeltaNet& op, const Step& step) const {
  std::vector<Span> spans(step.spans.begin(), step.spans.end());
  const float* next = rows_.at(step.op);
  uint32_t target = 0;
  for (Span& span : spans) {
    for (uint32_t row = 0; row < span.rows; ++row) {
      for (const Slice slice : {op.mixed, op.alpha, op.beta}) {
        if (row < span.kept) std::copy_n(next, slice.width, step.memory.rows(slice)[target + row]);
        next += slice.width;
      }
    }
    span.rows = span.kept;
    target += span.kept;
  }
  return spans;
}

}  // namespace ridge
