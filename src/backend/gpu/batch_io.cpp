#include "backend/gpu/batch_io.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "graph/drafting.h"
#include "graph/image_runs.h"
#include "graph/ngrams.h"

namespace ridge::gpu {
namespace {

params::Drafting on_device(const Drafting& rule) {
  return {.count = rule.count,
          .seed_low = static_cast<uint32_t>(rule.seed),
          .seed_high = static_cast<uint32_t>(rule.seed >> 32),
          .position = rule.position,
          .top_p = rule.top_p,
          .min_p = rule.min_p,
          .open_ended = rule.open_ended ? 1U : 0U};
}

params::Lags lags_at(const Span& span, uint32_t position) {
  const RopePosition place = rope_position(span.images, position);
  return {position - place[0], position - place[1], position - place[2]};
}

}  // namespace

void BatchIo::write(const Batch& batch) {
  require_room(batch, context_.options.capacity);
  const BatchBuffers& lists = context_.batch;
  uint32_t first_row = 0;
  size_t listed_pages = 0;
  for (uint32_t index = 0; index < batch.spans.size(); ++index) {
    const Span& span = batch.spans[index];
    const size_t pages = std::min<size_t>(span.pages.size(), ceil_div(end_of_span(batch, index), kPageTokens));
    mapped<params::Span>(lists.spans_of(batch.pass))[index] = {
        first_row, batch.pass == Pass::Keep ? span.kept : span.rows, span.position, span.slot};
    std::copy_n(span.pages.begin(), pages, &mapped<uint32_t>(lists.pages)[index * lists.table_pages]);
    listed_pages = index * lists.table_pages + pages;
    for (uint32_t row = first_row; row < first_row + span.rows; ++row) {
      mapped<params::Row>(lists.rows)[row] = {batch.tokens[row], index};
    }
    first_row += span.rows;
  }
  if (batch.pass != Pass::Keep) {
    queue_.send(*buffers_[lists.rows], first_row * sizeof(params::Row));
    queue_.send(*buffers_[lists.spans], batch.spans.size() * sizeof(params::Span));
    queue_.send(*buffers_[lists.pages], listed_pages * sizeof(uint32_t));
  }
  for (const auto& [op, rows] : context_.lookups) {
    if (batch.pass == Pass::Read || batch.pass == Pass::Verify)
      look_up_ngrams(*op, batch, mapped<float>(rows).data(), op->output.width);
  }
  if (std::ranges::any_of(batch.spans, [](const Span& span) { return !span.images.empty(); })) write_images(batch);
  write(batch.outputs);
}

void BatchIo::write_images(const Batch& batch) {
  if (batch.pass == Pass::Keep) return;
  uint32_t row = 0;
  for (uint32_t index = 0; index < batch.spans.size(); ++index) {
    const Span& span = batch.spans[index];
    for (uint32_t position = span.position; position < span.position + span.rows; ++position, ++row) {
      const uint32_t block = position / kIndexBlock * kIndexBlock;
      const uint32_t token = image_at(span.images, position) == nullptr ? batch.tokens[row] : UINT32_MAX;
      mapped<params::Row>(context_.batch.text_rows)[row] = {token, index};
      mapped<params::Place>(context_.batch.places)[row] = {lags_at(span, position), end_of_image(span.images, position),
                                                           lags_at(span, block), block};
    }
  }
}

void BatchIo::write(std::span<const Output> outputs) {
  require_room(outputs, context_.options.capacity);
  const BatchBuffers& lists = context_.batch;
  wanted_.clear();
  uint32_t first = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Output& output = outputs[i];
    const auto count = static_cast<uint32_t>(output.adjustments.size());
    const uint32_t mask_words = std::min<size_t>(output.mask.size(), lists.mask_words);
    mapped<params::Output>(lists.outputs)[i] = {output.row,
                                                output.candidates,
                                                output.inverse_temperature,
                                                first,
                                                count,
                                                mask_words,
                                                static_cast<uint32_t>(output.listed.size()),
                                                on_device(output.drafting)};
    if (!output.listed.empty()) std::ranges::copy(output.listed, &mapped<uint32_t>(lists.listed)[i * kMaxListed]);
    std::ranges::copy(output.adjustments, mapped<Adjustment>(lists.adjustments).begin() + first);
    std::copy_n(output.mask.begin(), mask_words, &mapped<uint32_t>(lists.masks)[i * lists.mask_words]);
    first += count;
    wanted_.push_back({output.candidates, output.drafting.count});
  }
}

std::vector<Candidates> BatchIo::read_candidates() const {
  std::vector<Candidates> picked;
  if (!context_.plan.picks()) return picked;
  for (const Wanted& wanted : wanted_) {
    const params::Candidates& found = mapped<params::Candidates>(context_.batch.candidates)[picked.size()];
    std::vector<Candidate> best(wanted.candidates);
    for (uint32_t i = 0; i < wanted.candidates; ++i) best[i] = {found.best[i].token, found.best[i].logit};
    picked.push_back({std::move(best), found.log_sum_exp, {found.drafts, found.drafts + wanted.drafts}});
  }
  return picked;
}

}  // namespace ridge::gpu
