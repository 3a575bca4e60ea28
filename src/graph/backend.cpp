#include "graph/backend.h"

#include "base/error.h"
#include "graph/drafting.h"

namespace ridge {
namespace {

// Rounding weights again costs little beside a coarser quantisation's own error, but not beside a finer one's.
constexpr double kMostBitsForRounding = 5.5;

void require_at_most(size_t count, uint32_t capacity, std::string_view what) {
  if (count > capacity) throw Error("a batch has {} {}, but the program has room for {}", count, what, capacity);
}

}  // namespace

void require_room(const Batch& batch, const Capacity& capacity) {
  size_t rows = 0;
  for (const Span& span : batch.spans) {
    require_at_most(size_t{span.position} + span.rows, capacity.context, "tokens in a sequence");
    rows += span.rows;
  }
  for (size_t span = 0; span < batch.spans.size(); ++span)
    require_at_most(end_of_span(batch, span), capacity.context, "tokens and drafts in a sequence");
  if (rows != batch.tokens.size()) throw Error("a batch has {} rows but {} tokens", rows, batch.tokens.size());
  require_at_most(rows, capacity.rows, "rows");
  if (batch.pass != Pass::Read) require_at_most(rows, capacity.verified_rows, "rows of drafts");
  require_at_most(batch.spans.size(), capacity.spans, "spans");
  require_room(batch.outputs, capacity);
}

void require_room(std::span<const Output> outputs, const Capacity& capacity) {
  require_at_most(outputs.size(), capacity.outputs, "outputs");
  size_t adjustments = 0;
  for (const Output& output : outputs) {
    require_at_most(output.candidates, kMaxCandidates, "candidates for an output");
    require_at_most(output.drafting.count, kMaxDrafts, "drafts for an output");
    require_at_most(output.listed.size(), outputs.size() <= capacity.verified_rows ? kMaxListed : 0, "listed tokens");
    adjustments += output.adjustments.size();
  }
  require_at_most(adjustments, kMaxAdjustments, "adjustments");
}

bool is_eligible(const VariantInfo& variant, const Plan& plan, size_t op, Precision precision) {
  if (variant.precision == Precision::Exact) return true;
  if (precision == Precision::Exact) return false;
  // The head's errors reach the logits undamped.
  const bool in_trunk = op < plan.trunk().size();
  if (variant.precision == Precision::Int4) return precision == Precision::Int4 && in_trunk;
  return !variant.rounds_weights || (in_trunk && plan.bits_per_weight() < kMostBitsForRounding);
}

}  // namespace ridge
