#include "engine/speculation/speculator.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "measure/stopwatch.h"

namespace ridge {
namespace {

// Of the time in plain passes, for learning whether an idle draft head has become worth using.
constexpr double kProbingShare = 0.004;

// Whether it asks for more than the first pick of a draft's row gave.
bool needs_own_pick(const Output& output, const Output& asked) {
  return !output.adjustments.empty() || !output.mask.empty() || output.candidates != asked.candidates ||
         output.inverse_temperature != asked.inverse_temperature;
}

}  // namespace

Speculator::Speculator(Engine& engine, Speculation settings)
    : engine_(engine), settings_(settings), has_head_(!engine.plan().draft.empty()) {}

uint32_t Speculator::room_in_context(const Sequence& sequence) const {
  const uint32_t context = engine_.capacity().context;
  return std::min(settings_.drafts, context - std::min(context, sequence.length() + 1));
}

void Speculator::step(std::span<const Writer> writers) {
  uint64_t depth = 0;
  for (const Writer& writer : writers) {
    depth += writer.sequence.length();
    writer.drafter.drafts.clear();
  }
  costs_.focus(writers.size(), depth);
  if (settings_.drafts == 0 || writers.size() >= engine_.capacity().verified_rows) {
    return run_pass(writers, std::vector<DraftOrder>(writers.size()), 0);
  }

  const std::vector<DraftOrder> orders = choose_orders(writers);
  uint32_t drafts = 0;
  for (size_t i = 0; i < writers.size(); ++i) {
    Drafter& drafter = writers[i].drafter;
    drafts += orders[i].count;
    if (orders[i].count > 0 && orders[i].source == DraftSource::Lookup)
      drafter.drafts = drafter.looked_up(orders[i].count);
  }
  draft_with_head(writers, orders);
  if (drafts == 0 && has_head_ && settings_.adapts) probe_head(writers);
  run_pass(writers, orders, drafts);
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

// A guess that is compared with the plain pass's token costs a draft, but no wider pass.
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

void Speculator::run_pass(std::span<const Writer> writers, std::span<const DraftOrder> orders, uint32_t drafts) {
  std::vector<std::vector<uint32_t>> tokens(writers.size());
  std::vector<Feed> feeds;
  for (size_t i = 0; i < writers.size(); ++i) {
    const Writer& writer = writers[i];
    tokens[i].push_back(writer.token);
    std::vector<Output> outputs{writer.output};
    // What a later row needs depends on the tokens before it, so its penalties and mask wait until those are drawn.
    for (uint32_t row = 1; row <= orders[i].count; ++row) {
      tokens[i].push_back(writer.drafter.drafts[row - 1]);
      outputs.push_back({row, writer.output.candidates, writer.output.inverse_temperature});
    }
    feeds.push_back({writer.sequence, tokens[i], std::move(outputs)});
  }

  Stopwatch stopwatch;
  const std::vector<Candidates> found = engine_.step(feeds, drafts == 0 ? Pass::Read : Pass::Verify);
  double seconds = stopwatch.lap();
  std::vector<uint32_t> kept;
  for (uint32_t i = 0, first = 0; i < writers.size(); first += 1 + orders[i++].count) {
    kept.push_back(draw_tokens(writers[i], orders[i], first, found));
  }
  stopwatch.lap();
  if (drafts > 0) engine_.keep(feeds, kept);
  seconds += stopwatch.lap();
  costs_.add_pass(drafts, seconds);

  for (size_t i = 0; i < writers.size(); ++i) {
    DraftCounts more{.passes = 1, .verifications = orders[i].count > 0 ? 1U : 0U};
    (orders[i].source == DraftSource::Head ? more.head : more.lookup) =
        DraftCounts::Tally{orders[i].count, kept[i] - 1};
    (orders[i].count > 0 ? more.verify_seconds : more.plain_seconds) = seconds / writers.size();
    count(writers[i].drafter, more);
  }
}

// Returns how many of the writer's rows hold: its token's, and those of the accepted drafts.
uint32_t Speculator::draw_tokens(const Writer& writer, DraftOrder order, uint32_t first,
                                 std::span<const Candidates> found) {
  const std::span<const uint32_t> drafts = writer.drafter.drafts;
  const bool by_head = order.source == DraftSource::Head || order.count == 0;  // without an order, it was a probe
  Candidates candidates = found[first];
  for (uint32_t row = 0;; ++row) {
    const std::optional<uint32_t> token =
        writer.draw(candidates, [&](std::span<float> logits) { engine_.read_logits(first + row, logits); });
    if (token && by_head && row < drafts.size()) writer.drafter.rate_head(token == drafts[row]);
    if (row == order.count || token != drafts[row]) return row + 1;
    const std::optional<Output> output = writer.request();
    if (!output) return row + 1;
    const uint32_t next = first + row + 1;
    candidates = needs_own_pick(*output, writer.output) ? engine_.pick_again(next, *output) : found[next];
  }
}

void Speculator::count(Drafter& drafter, const DraftCounts& more) {
  drafter.counts += more;
  counts_ += more;
}

}  // namespace ridge
