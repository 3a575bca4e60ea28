#include "engine/speculation/speculator.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <utility>

#include "measure/stopwatch.h"

namespace ridge {
namespace {

// Of the time in plain passes, for learning whether an idle draft head has become worth using.
constexpr double kProbingShare = 0.004;

// What a later row needs depends on the tokens before it, so its penalties and mask wait until those are drawn.
Output plain_output(uint32_t row, const std::optional<Output>& first) {
  return first ? Output{row, first->candidates, first->inverse_temperature} : Output{row};
}

bool asks_for_more(const Output& output, const Output& plain) {
  return !output.adjustments.empty() || !output.mask.empty() || output.candidates != plain.candidates ||
         output.inverse_temperature != plain.inverse_temperature;
}

}  // namespace

Speculator::Speculator(Engine& engine, Speculation settings)
    : engine_(engine), settings_(settings), has_head_(!engine.plan().draft.empty()) {}

uint32_t Speculator::room_in_context(const Sequence& sequence) const {
  const uint32_t context = engine_.capacity().context;
  return std::min(settings_.drafts, context - std::min(context, sequence.length() + 1));
}

void Speculator::step(std::span<const Writer> writers, const std::function<void()>& meanwhile) {
  uint64_t depth = 0;
  for (const Writer& writer : writers) {
    depth += writer.sequence.length();
    writer.drafter.drafts.clear();
  }
  costs_.focus(writers.size(), depth);
  const bool may_draft = settings_.drafts > 0 && writers.size() < engine_.capacity().verified_rows;
  run_pass(writers, may_draft ? draft(writers) : std::vector<DraftOrder>(writers.size()), meanwhile);
}

std::vector<DraftOrder> Speculator::draft(std::span<const Writer> writers) {
  std::vector<DraftOrder> orders = choose_orders(writers);
  uint32_t drafts = 0;
  for (size_t i = 0; i < writers.size(); ++i) {
    Drafter& drafter = writers[i].drafter;
    drafts += orders[i].count;
    if (orders[i].count > 0 && orders[i].source == DraftSource::Lookup)
      drafter.drafts = drafter.looked_up(orders[i].count);
  }
  draft_with_head(writers, orders);
  if (drafts == 0 && has_head_ && settings_.adapts) probe_head(writers);
  return orders;
}

std::vector<DraftOrder> Speculator::choose_orders(std::span<const Writer> writers) {
  int64_t spare_pages = engine_.free_pages();
  for (const Writer& writer : writers) spare_pages -= writer.sequence.pages_needed(1);
  std::vector<DraftChance> chances;
  for (const Writer& writer : writers) {
    const Sequence& sequence = writer.sequence;
    writer.drafter.follow(sequence.tokens(), writer.token);
    uint32_t room = room_in_context(sequence);
    spare_pages -= pages_wanted(sequence) - sequence.pages_needed(1);
    if (spare_pages < 0) room = std::min(room, kPageTokens - 1 - sequence.length() % kPageTokens);
    chances.push_back({writer.drafter, room});
  }
  const uint32_t total = engine_.capacity().verified_rows - writers.size();
  return settings_.adapts ? best_orders(chances, has_head_, total, costs_)
                          : fixed_orders(chances, has_head_, total / writers.size());
}

// Rates an idle draft head by comparing one draft with the plain pass's token, which needs no verification.
void Speculator::probe_head(std::span<const Writer> writers) {
  if (!costs_.knows_plain()) return;
  probe_allowance_ += kProbingShare * costs_.pass(0);
  if (probe_allowance_ < costs_.draft()) return;
  probe_allowance_ = 0;
  draft_with_head(writers, std::vector<DraftOrder>(writers.size(), {DraftSource::Head, 1}));
}

void Speculator::draft_with_head(std::span<const Writer> writers, std::span<const DraftOrder> orders) {
  // The longest first, so that each keeps its row as others end.
  std::vector<size_t> drafting;
  for (size_t i = 0; i < writers.size(); ++i) {
    if (orders[i].source == DraftSource::Head && orders[i].count > 0) drafting.push_back(i);
  }
  std::ranges::stable_sort(drafting, std::greater(), [&](size_t i) { return orders[i].count; });

  for (uint32_t done = 0; !drafting.empty();) {
    const Stopwatch stopwatch;
    std::vector<Feed> feeds;
    for (const size_t i : drafting) {
      const Writer& writer = writers[i];
      const uint32_t& last = done == 0 ? writer.token : writer.drafter.drafts.back();
      feeds.push_back({writer.sequence, {&last, 1}, {{.listed = writer.drafter.listed()}}});
    }
    const std::vector<Candidates> found = engine_.step(feeds, done == 0 ? Pass::FirstDraft : Pass::NextDraft);
    const double seconds = stopwatch.seconds();
    costs_.add_draft(seconds);
    for (size_t row = 0; row < drafting.size(); ++row) {
      const Writer& writer = writers[drafting[row]];
      writer.drafter.drafts.push_back(drafted_token(found[row], writer.drafter).value_or(writer.token));
      count(writer.drafter, {.draft_seconds = seconds / drafting.size()});
    }
    for (++done; !drafting.empty() && orders[drafting.back()].count == done; drafting.pop_back()) {
      engine_.take_back(writers[drafting.back()].sequence, done);
    }
  }
}

// A head that overflows must cost its drafts, and not the reply.
std::optional<uint32_t> Speculator::drafted_token(const Candidates& found, const Drafter& drafter) {
  if (!std::isfinite(found.log_sum_exp)) return std::nullopt;
  return drafter.token_in(found.best[0].token);
}

std::vector<Output> Speculator::Share::outputs() const {
  std::vector<Output> outputs{asked.value_or(Output{})};
  for (uint32_t row = 1; row <= order.count; ++row) outputs.push_back(plain_output(row, asked));
  return outputs;
}

void Speculator::run_pass(std::span<const Writer> writers, std::span<const DraftOrder> orders,
                          const std::function<void()>& meanwhile) {
  std::vector<Share> shares;
  std::vector<Feed> feeds;
  shares.reserve(writers.size());
  feeds.reserve(writers.size());
  uint32_t rows = 0;
  for (size_t i = 0; i < writers.size(); ++i) {
    const Writer& writer = writers[i];
    Share& share = shares.emplace_back(Share{writer, orders[i], rows, {writer.token}, writer.output});
    std::copy_n(writer.drafter.drafts.begin(), share.order.count, std::back_inserter(share.tokens));
    feeds.push_back({writer.sequence, share.tokens, share.outputs()});
    rows += share.tokens.size();
  }
  const uint32_t drafts = rows - writers.size();
  // A pick of its own costs a GPU another submission, so only a step with a slow request defers it.
  const bool defers_pick = std::ranges::any_of(writers, [](const Writer& writer) { return !writer.output; });

  Stopwatch stopwatch;
  Engine::Submission submission = engine_.submit(feeds, drafts == 0 ? Pass::Read : Pass::Verify, defers_pick);
  if (meanwhile) meanwhile();
  if (defers_pick) submission.pick(ask_late(shares));
  const std::vector<Candidates> found = submission.wait();
  double seconds = stopwatch.lap();

  std::vector<uint32_t> kept;
  kept.reserve(shares.size());
  for (const Share& share : shares) kept.push_back(draw_tokens(share, submission, found));
  stopwatch.lap();
  if (drafts > 0) submission.keep(kept);
  seconds += stopwatch.lap();
  costs_.add_pass(drafts, seconds);
  for (size_t i = 0; i < shares.size(); ++i) count_pass(shares[i], kept[i], seconds / shares.size());
}

// The pass's outputs. A request that is not ready, or whose penalties do not fit, is made again after the pass.
std::vector<Output> Speculator::ask_late(std::span<Share> shares) {
  size_t adjustments = 0;
  for (const Share& share : shares) adjustments += share.asked ? share.asked->adjustments.size() : 0;
  std::vector<Output> outputs;
  for (Share& share : shares) {
    std::optional<Output> late = share.asked ? std::nullopt : share.writer.request();
    if (late && adjustments + late->adjustments.size() <= kMaxAdjustments) {
      adjustments += late->adjustments.size();
      share.asked = std::move(late);
    }
    std::ranges::move(share.outputs(), std::back_inserter(outputs));
  }
  return outputs;
}

// Returns how many of the writer's rows hold: its token's, and those of the accepted drafts.
uint32_t Speculator::draw_tokens(const Share& share, Engine::Submission& submission,
                                 std::span<const Candidates> found) {
  const Writer& writer = share.writer;
  const std::span<const uint32_t> drafts = writer.drafter.drafts;
  const bool by_head = share.order.source == DraftSource::Head || share.order.count == 0;  // or it was a probe
  for (uint32_t row = 0;; ++row) {
    const uint32_t index = share.first_output + row;
    const Sampler::ReadLogits read_logits = [this, index](std::span<float> row_logits) {
      engine_.read_logits(index, row_logits);
    };
    std::optional<Candidates> picked_again;
    if (row > 0 || !share.asked) {
      std::optional<Output> output = writer.request();
      if (!output && row == 0) writer.postpone(read_logits);
      if (!output) return std::max(row, 1U);
      if (asks_for_more(*output, plain_output(row, share.asked)))
        picked_again = submission.pick_again(index, std::move(*output));
    }
    const std::optional<uint32_t> token = writer.draw(picked_again ? *picked_again : found[index], read_logits);
    if (token && by_head && row < drafts.size()) writer.drafter.rate_head(token == drafts[row]);
    if (row == share.order.count || token != drafts[row]) return row + 1;
  }
}

void Speculator::count_pass(const Share& share, uint32_t kept, double seconds) {
  const DraftOrder order = share.order;
  DraftCounts more{.passes = 1, .verifications = order.count > 0 ? 1U : 0U};
  (order.source == DraftSource::Head ? more.head : more.lookup) = DraftCounts::Tally{order.count, kept - 1};
  (order.count > 0 ? more.verify_seconds : more.plain_seconds) = seconds;
  count(share.writer.drafter, more);
}

void Speculator::count(Drafter& drafter, const DraftCounts& more) {
  drafter.counts += more;
  counts_ += more;
}

}  // namespace ridge
