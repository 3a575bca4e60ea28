#include "engine/block_drafts.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <utility>

#include "base/error.h"
#include "graph/block_scores.h"
#include "graph/drafting.h"

namespace ridge {
namespace {

// What to ask of a row's logits, with at most so many adjustments.
Output output_for(const BlockDraft& block, const Output& sampling, size_t most_adjustments) {
  const uint32_t candidates = block.selector ? block.selector->candidates : sampling.candidates;
  Output output{.candidates = std::min(candidates, block.logits.width),
                .inverse_temperature = sampling.inverse_temperature};
  const std::vector<uint32_t>& tokens = block.columns.fixed;
  for (Adjustment change :
       std::span(sampling.adjustments).first(std::min(sampling.adjustments.size(), most_adjustments))) {
    const auto found = std::ranges::lower_bound(tokens, change.token);
    if (tokens.empty() ? change.token >= block.logits.width : found == tokens.end() || *found != change.token) continue;
    if (!tokens.empty()) change.token = found - tokens.begin();
    output.adjustments.push_back(change);
  }
  return output;
}

// One of so many blocks of a pass. Fills in its tokens.
Feed feed_for(const BlockDraft& block, const BlockRequest& request, std::span<uint32_t> tokens, size_t blocks) {
  std::ranges::fill(tokens, block.mask_token);
  tokens[0] = request.anchor;
  const uint32_t count = block.chain > 0 ? 1 : tokens.size();
  std::vector<Output> outputs(count, output_for(block, request.sampling, kMaxAdjustments / (count * blocks)));
  for (uint32_t row = 0; row < count; ++row) outputs[row].row = row;
  if (block.chain > 0) {
    outputs[0].drafting = request.sampling.drafting;
    outputs[0].drafting.count = tokens.size() - block.rows_for(0);
  }
  return {request.sequence, tokens, std::move(outputs)};
}

// Rescores a row's candidates after the token before, and keeps as many as the sampler would.
void select(const BlockDraft::Selector& selector, std::span<const float> extras, uint32_t before,
            const Output& sampling, Candidates& found) {
  rescore(selector, extras, before, found.best);
  const double top = std::ranges::max(found.best, {}, &Candidate::logit).logit;
  double total = 0;
  for (const Candidate& candidate : found.best)
    total += std::exp((candidate.logit - top) * sampling.inverse_temperature);
  found.log_sum_exp = static_cast<float>(top * sampling.inverse_temperature + std::log(total));
  if (!std::isfinite(found.log_sum_exp)) return;
  std::ranges::stable_sort(found.best, std::greater(), &Candidate::logit);
  found.best.resize(std::min<size_t>(found.best.size(), sampling.candidates));
}

// One sequence's share of the pass's results.
struct DraftedBlock {
  const BlockDraft& block;
  const BlockRequest& request;
  std::span<Candidates> found;
  std::span<const float> extras;

  std::span<const float> extras_of(uint32_t draft) const {
    return extras.subspan(size_t{block.rows_for(draft)} * block.extras.width, block.extras.width);
  }

  std::optional<BlockGuess> drawn(uint32_t draft, uint32_t before) const {
    Candidates& row = found[block.rows_for(draft)];
    for (Candidate& candidate : row.best) candidate.token = block.columns.token_in(candidate.token, {});
    if (block.selector && std::isfinite(row.log_sum_exp))
      select(*block.selector, extras_of(draft), before, request.sampling, row);
    const std::optional<uint32_t> token = draw_draft(request.sampling, draft, row.best, row.log_sum_exp);
    if (!token) return std::nullopt;
    const auto winner = std::ranges::find(row.best, *token, &Candidate::token);
    if (winner == row.best.end()) return std::nullopt;
    return {{*token, std::exp(std::min(winner->logit * request.sampling.inverse_temperature - row.log_sum_exp, 0.0F))}};
  }

  // The device has drawn these.
  std::optional<BlockGuess> chained(uint32_t draft, uint32_t before) const {
    const uint32_t token = found[0].drafts[draft];
    if (!block.confidence) return {{token, 1}};
    const float chance = chance_of_acceptance(*block.confidence, extras_of(draft)[0], before);
    if (std::isnan(chance)) return std::nullopt;
    return {{token, chance}};
  }

  std::vector<BlockGuess> guesses(uint32_t drafts) const {
    std::vector<BlockGuess> all;
    for (uint32_t draft = 0; draft < drafts; ++draft) {
      const uint32_t before = draft == 0 ? request.anchor : all.back().token;
      const std::optional<BlockGuess> guess = block.chain > 0 ? chained(draft, before) : drawn(draft, before);
      if (!guess) break;
      all.push_back(*guess);
    }
    return all;
  }
};

}  // namespace

std::vector<std::vector<BlockGuess>> draft_blocks(Engine& engine, std::span<const BlockRequest> requests,
                                                  uint32_t drafts) {
  const BlockDraft& block = engine.plan().block;
  const uint32_t rows = block.rows_for(drafts);
  if (drafts == 0 || drafts > block.most_drafts() || requests.size() * rows > engine.capacity().verified_rows)
    throw Error("{} blocks of {} drafts do not fit the drafter", requests.size(), drafts);

  std::vector<uint32_t> tokens(requests.size() * rows);
  std::vector<Feed> feeds;
  feeds.reserve(requests.size());
  for (const BlockRequest& request : requests)
    feeds.push_back(feed_for(block, request, std::span(tokens).subspan(feeds.size() * rows, rows), requests.size()));
  std::vector<Candidates> found = engine.step(feeds, Pass::Block);
  for (const BlockRequest& request : requests) Engine::take_back(request.sequence, rows);
  std::vector<float> extras(tokens.size() * block.extras.width);
  if (!extras.empty()) engine.store().program.read(block.extras, 0, extras);

  std::vector<std::vector<BlockGuess>> blocks;
  const size_t outputs = found.size() / requests.size();
  for (size_t i = 0; i < requests.size(); ++i) {
    const DraftedBlock drafted{block, requests[i], std::span(found).subspan(i * outputs, outputs),
                               std::span(extras).subspan(i * rows * block.extras.width)};
    blocks.push_back(drafted.guesses(drafts));
  }
  return blocks;
}

std::vector<KernelTime> time_block(Engine& engine, const BlockRequest& request) {
  const BlockDraft& block = engine.plan().block;
  std::vector<uint32_t> tokens(block.size);
  std::vector<KernelTime> times = engine.step_timed(feed_for(block, request, tokens, 1), Pass::Block);
  Engine::take_back(request.sequence, block.size);
  return times;
}

}  // namespace ridge
