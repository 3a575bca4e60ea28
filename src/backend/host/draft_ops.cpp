#include "backend/host/draft_ops.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "backend/host/row_math.h"
#include "format/codecs.h"

namespace ridge {
namespace {

// Copies the row if there is no norm.
void normalise_if(const float* source, const std::optional<Norm>& norm, std::span<float> target) {
  std::copy_n(source, target.size(), target.begin());
  if (norm) normalise(target, *norm);
}

void join_row(const Join& op, const Step& step, uint32_t row, const float* before) {
  const size_t width = op.embedded.width;
  for (size_t first = 0; first < op.stream.width; first += width) {
    const std::span embedded(step.memory.rows(op.output)[row] + 2 * first, width);
    const std::span hidden(embedded.data() + width, width);
    std::copy_n(step.memory.rows(op.embedded)[row], width, embedded.begin());
    normalise(embedded, op.embedding_norm);
    if (step.pass == Pass::NextDraft) {
      normalise_if(step.memory.rows(op.drafted)[row] + first, op.drafted_norm, hidden);
    } else if (before == nullptr) {
      std::ranges::fill(hidden, 0.0F);
    } else {
      normalise_if(before + first, op.stream_norm, hidden);
    }
    normalise(hidden, op.hidden_norm, first);
  }
}

}  // namespace

void join(const Join& op, const Step& step) {
  const RowView stream = step.memory.rows(op.stream);
  uint32_t first = 0;
  for (const Span& span : step.spans) {
    auto* slot = step.memory.slots(step.op).at<float>(span.slot);
    if (step.pass == Pass::Keep) {
      std::copy_n(stream[first + span.kept - 1], op.stream.width, slot);
    } else {
      join_row(op, step, first, span.position == 0 ? nullptr : slot);
      for (uint32_t row = first + 1; row < first + span.rows; ++row) join_row(op, step, row, stream[row - 1]);
    }
    first += span.rows;
    if (step.pass == Pass::Read) std::copy_n(stream[first - 1], op.stream.width, slot);
  }
}

void score(const ScoreListed& op, const Step& step) {
  std::vector<float> input(op.input.width);
  std::vector<float> weights(op.input.width);
  for (uint32_t row = 0; row < step.rows; ++row) {
    normalise_if(step.memory.rows(op.input)[row], op.norm, input);
    const std::span<const uint32_t> listed = step.outputs[row].listed;
    float* logits = step.memory.rows(op.output)[row];
    std::fill_n(logits, op.output.width, -std::numeric_limits<float>::infinity());
    for (size_t i = 0; i < std::min<size_t>(listed.size(), op.output.width); ++i) {
      decode_row(op.table, listed[i], weights);
      logits[i] = dot(input.data(), weights.data(), input.size());
    }
  }
}

}  // namespace ridge
