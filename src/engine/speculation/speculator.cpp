#include "engine/speculation/speculator.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <numeric>
#include <utility>

#include "measure/stopwatch.h"

namespace ridge {
namespace {

// Of the time in plain passes, for learning whether an idle proposer has become worth using.
constexpr double kTrialShare = 0.004;

bool asks_for_more(const Output& output, const Output& plain) {
  return !output.adjustments.empty() || !output.mask.empty() || output.candidates != plain.candidates ||
         output.inverse_temperature != plain.inverse_temperature;
}

}  // namespace

Speculator::Speculator(Engine& engine, Speculation settings)
    : engine_(engine), settings_(settings), proposers_(make_proposers(engine)) {}

uint32_t Speculator::room_in_context(const Sequence& sequence) const {
  const uint32_t context = engine_.capacity().context;
  return std::min(settings_.drafts, context - std::min(context, sequence.length() + 1));
}

void Speculator::step(std::span<const Writer> writers, const std::function<void()>& meanwhile, double seconds) {
  const bool must_draft = settings_.drafts > 0 && !settings_.adapts;
  if (seconds == 0 || engine_.stages() == 1 || writers.size() == 1 || must_draft) {
    step_together(writers, meanwhile);
    return;
  }
  const Stopwatch stopwatch;
  const bool in_groups = grouping_.prefers_groups(writers.size());
  const uint64_t tokens = in_groups ? step_in_groups(writers, meanwhile, [&] { return stopwatch.seconds() < seconds; })
                                    : step_together(writers, meanwhile);
  grouping_.note(writers.size(), in_groups, tokens, stopwatch.seconds());
}

uint64_t Speculator::step_together(std::span<const Writer> writers, const std::function<void()>& meanwhile) {
  uint64_t depth = 0;
  for (const Writer& writer : writers) {
    depth += writer.sequence.length();
    writer.drafter.drafts.clear();
  }
  costs_.focus(writers.size(), depth);
  const bool may_draft = settings_.drafts > 0 && writers.size() < engine_.capacity().verified_rows;
  return run_pass(writers, may_draft ? draft(writers) : std::vector<DraftOrder>(writers.size()), meanwhile);
}

std::vector<Prospects> Speculator::survey(std::span<const Writer> writers) const {
  int64_t spare_pages = engine_.free_pages();
  for (const Writer& writer : writers) spare_pages -= writer.sequence.pages_needed(1);
  std::vector<Prospects> all;
  for (const Writer& writer : writers) {
    const Sequence& sequence = writer.sequence;
    writer.drafter.follow(sequence.tokens(), writer.token);
    Prospects& prospects = all.emplace_back(Prospects{.room = room_in_context(sequence)});
    spare_pages -= pages_wanted(sequence) - sequence.pages_needed(1);
    if (spare_pages < 0) prospects.room = std::min(prospects.room, kPageTokens - 1 - sequence.length() % kPageTokens);
    for (const auto& proposer : proposers_) prospects.outlooks.push_back({proposer.get(), proposer->survey(writer)});
  }
  return all;
}

std::vector<DraftOrder> Speculator::draft(std::span<const Writer> writers) {
  const std::vector<Prospects> prospects = survey(writers);
  const uint32_t total = engine_.capacity().verified_rows - writers.size();
  std::vector<DraftOrder> orders =
      settings_.adapts ? best_orders(prospects, total, costs_) : fixed_orders(prospects, total / writers.size());
  for (const auto& proposer : proposers_) {
    std::vector<size_t> served;
    std::vector<DraftTask> tasks;
    for (size_t i = 0; i < writers.size(); ++i) {
      if (orders[i].proposer != proposer.get()) continue;
      served.push_back(i);
      tasks.push_back({writers[i], orders[i].count});
    }
    if (tasks.empty()) {
      try_idle(*proposer, writers, prospects);
      continue;
    }
    const std::vector<Guess> guesses = propose(*proposer, tasks);
    for (size_t task = 0; task < tasks.size(); ++task) {
      const size_t i = served[task];
      Drafter& drafter = writers[i].drafter;
      if (settings_.adapts && !guesses[task].confidences.empty())
        refit_order(orders, i, drafter.chances(guesses[task]), prospects[i].room, total, costs_);
      drafter.drafts.assign(guesses[task].tokens.begin(), guesses[task].tokens.begin() + orders[i].count);
    }
  }
  return orders;
}

// A proposer that uses the device is timed here, and rated only on the guesses that it is asked for.
std::vector<Guess> Speculator::propose(Proposer& proposer, std::span<const DraftTask> tasks) {
  const Stopwatch stopwatch;
  std::vector<Guess> guesses = proposer.propose(tasks);
  const double seconds = stopwatch.seconds();
  const uint32_t passes = proposer.passes(std::ranges::max_element(tasks, {}, &DraftTask::count)->count);
  if (passes == 0) return guesses;
  costs_.add_draft(proposer.source(), tasks.size(), seconds / passes);
  for (size_t i = 0; i < tasks.size(); ++i) {
    tasks[i].writer.drafter.expect(proposer.source(), guesses[i]);
    count(tasks[i].writer.drafter, {.draft_seconds = seconds / tasks.size()});
  }
  return guesses;
}

// A trial's guesses are only compared with the tokens to come, which needs no verification.
void Speculator::try_idle(Proposer& proposer, std::span<const Writer> writers, std::span<const Prospects> prospects) {
  if (!settings_.adapts || proposer.passes(1) == 0 || !costs_.knows_plain()) return;
  double& allowance = trial_allowances_[proposer.source()];
  allowance += kTrialShare * costs_.pass(0);
  if (allowance < costs_.draft(proposer.source(), writers.size())) return;
  allowance = 0;
  std::vector<DraftTask> tasks;
  for (size_t i = 0; i < writers.size(); ++i) {
    if (prospects[i].most_from(proposer) == 0) continue;
    writers[i].drafter.doubt(proposer.source());
    tasks.push_back({writers[i], 1});
  }
  if (!tasks.empty()) propose(proposer, tasks);
}

// What a later row needs depends on the tokens before it, so its penalties and mask wait until those are drawn.
Output Speculator::Share::plain_output(uint32_t row) const {
  if (!asked) return {row};
  const bool sifts = writer.sampler != nullptr && (!asked->adjustments.empty() || !asked->mask.empty());
  return {row, sifts ? writer.sampler->candidates_to_sift() : asked->candidates, asked->inverse_temperature};
}

std::vector<Output> Speculator::Share::outputs() const {
  std::vector<Output> outputs{asked.value_or(Output{})};
  for (uint32_t row = 1; row <= order.count; ++row) outputs.push_back(plain_output(row));
  return outputs;
}

// Returns how many tokens it has drawn or postponed.
uint64_t Speculator::run_pass(std::span<const Writer> writers, std::span<const DraftOrder> orders,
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
  return std::reduce(kept.begin(), kept.end());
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
  for (uint32_t row = 0;; ++row) {
    const uint32_t index = share.first_output + row;
    std::optional<Output> unmet;  // what the device has yet to do to the row
    const auto pick_again = [&] { return submission.pick_again(index, *std::exchange(unmet, std::nullopt)); };
    const Sampler::ReadLogits read_logits = [&](std::span<float> row_logits) {
      if (unmet) pick_again();
      engine_.read_logits(index, row_logits);
    };
    std::optional<Candidates> revised;
    if (row > 0 || !share.asked) {
      std::optional<Output> output = writer.request();
      if (!output) {
        writer.postpone(read_logits);
        return row + 1;
      }
      if (asks_for_more(*output, share.plain_output(row))) {
        // Another pick costs a GPU a round trip, which the candidates at hand can usually save.
        if (writer.sampler != nullptr) revised = writer.sampler->sift(found[index], *output);
        unmet = std::move(output);
        if (!revised) revised = pick_again();
      }
    }
    const std::optional<uint32_t> token = writer.draw(revised ? *revised : found[index], read_logits);
    if (row == share.order.count || token != drafts[row]) return row + 1;
  }
}

void Speculator::count_pass(const Share& share, uint32_t kept, double seconds) {
  const DraftOrder order = share.order;
  DraftCounts more{.passes = 1, .verifications = order.count > 0 ? 1U : 0U};
  if (order.count > 0) more.tallies[order.proposer->source()] = {order.count, kept - 1};
  (order.count > 0 ? more.verify_seconds : more.plain_seconds) = seconds;
  count(share.writer.drafter, more);
}

void Speculator::count(Drafter& drafter, const DraftCounts& more) {
  drafter.counts += more;
  counts_ += more;
}

}  // namespace ridge
