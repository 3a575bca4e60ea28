// Drafts that share the sampler's noise, and runs of them that need no help from the host.

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>

#include "base/error.h"
#include "engine/engine.h"
#include "engine/speculation/draft_request.h"
#include "lab/stepping.h"
#include "support/backends.h"
#include "support/joined_backend.h"
#include "support/small_model.h"

namespace ridge::test {
namespace {

using Tokens = std::vector<uint32_t>;

const LoadOptions kOptions{
    .capacity = {.rows = 64, .spans = 4, .outputs = 32, .context = 128, .pages = 6, .slots = 4, .verified_rows = 32},
    .precision = Precision::Exact,
    // A software driver runs these many times faster than those for matrix units.
    .forced_variants = {{"project", "vec_f32_4"}, {"attention", "plain_16"}}};

// With penalties in the fixed columns and in the listed ones, and a seed that needs both of its words.
SamplingSettings settings_for(uint32_t stream, uint64_t round) {
  const std::array<SamplingSettings, 4> all{
      {{.temperature = 0, .repeat_penalty = 1.5F},
       {.temperature = 2, .top_k = 0, .top_p = 0.7F},
       {.temperature = 1, .top_k = 20, .top_p = 0.8F, .logit_bias = {{5, 2}, {90, 3}}},
       {.temperature = 1.5F, .top_k = 64, .top_p = 1, .min_p = 0.1F}}};
  SamplingSettings settings = all.at(stream);
  settings.seed = round << 40 | stream;
  return settings;
}

// One pass for each draft, which the host draws.
Tokens draft_singly(Engine& engine, Sequence& sequence, uint32_t token, const Output& request) {
  Output single = request;
  single.drafting = {};
  Tokens drafts;
  for (uint32_t i = 0; i < request.drafting.count; ++i) {
    const Feed feed{sequence, {&token, 1}, {single}};
    Candidates found = engine.step({&feed, 1}, i == 0 ? Pass::FirstDraft : Pass::NextDraft)[0];
    for (Candidate& one : found.best) one.token = engine.plan().draft.columns.token_in(one.token, request.listed);
    token = drafts.emplace_back(draw_draft(request, i, found.best, found.log_sum_exp).value());
  }
  Engine::take_back(sequence, drafts.size());
  return drafts;
}

class DraftRun : public BackendTest {
 protected:
  Plan plan_ = SmallModel::plan(SmallModel::Kind::Hybrid, true);
};

TEST_P(DraftRun, DrawsWhatTheHostWouldForEachSequence) {
  const std::unique_ptr<Backend> reference = make_reference_backend();
  Engine tested(*backend_, plan_, kOptions);
  Engine expected(*reference, plan_, kOptions);
  tested.store().program.poison();
  // The drafts start a sequence, fill a page with no other to follow, and cross into the next.
  constexpr std::array<uint32_t, 4> kLengths{0, 62, 60, 9};
  constexpr std::array<uint32_t, 4> kCounts{4, 2, 7, 5};
  const Tokens listed{90, 41, 77, 63, 50};
  const Tokens text = random_tokens(64, 1);
  std::deque<Sequence> ours, theirs;
  for (const uint32_t length : kLengths) {
    prefill(tested, ours.emplace_back(tested.new_sequence()), std::span(text).first(length));
    prefill(expected, theirs.emplace_back(expected.new_sequence()), std::span(text).first(length));
  }
  const uint32_t free_pages = tested.free_pages();

  size_t from_list = 0;
  for (uint64_t round = 0; round < 6; ++round) {
    std::vector<Feed> feeds;
    for (uint32_t i = 0; i < kLengths.size(); ++i) {
      Sampler sampler(settings_for(i, round), kSmallVocabulary);
      sampler.observe(std::span(text).first(kLengths[i] + 1));
      const Draft& head = plan_.draft;
      const Output request = draft_request(&sampler, kCounts[i], head.columns, head.logits.width, listed);
      feeds.push_back({ours[i], {&text[kLengths[i]], 1}, {request}});
    }
    const std::vector<Candidates> found = tested.draft(feeds);
    EXPECT_EQ(tested.free_pages(), free_pages);
    for (uint32_t i = 0; i < kLengths.size(); ++i) {
      EXPECT_EQ(ours[i].length(), kLengths[i]);
      EXPECT_EQ(found[i].drafts, draft_singly(expected, theirs[i], text[kLengths[i]], feeds[i].outputs[0]))
          << "round " << round << ", sequence " << i;
      from_list += std::ranges::count(found[i].drafts, listed[0]);
    }
  }
  EXPECT_GT(from_list, 0);
}

TEST_P(DraftRun, AHeadThatOverflowsRepeatsItsToken) {
  for (Op& op : plan_.ops) {
    if (auto* join = std::get_if<Join>(&op)) join->embedding_norm.weight[0] = NAN;
  }
  Engine engine(*backend_, plan_, kOptions);
  Sequence sequence = engine.new_sequence();
  const uint32_t token = 70;
  const Feed feed{sequence, {&token, 1}, {{.candidates = 40, .drafting = {.count = 3}}}};
  EXPECT_EQ(engine.draft({&feed, 1})[0].drafts, Tokens(3, token));
}

INSTANTIATE_TEST_SUITE_P(, DraftRun, testing::ValuesIn(all_backends()), testing::PrintToStringParamName());

TEST(DraftRunOnCpu, DrawsTheSameWhenLayersAreOnTheHost) {
  const std::unique_ptr<Backend> host = make_cpu_backend(1);
  const std::unique_ptr<Backend> device = make_reference_backend();
  const std::unique_ptr<Backend> joined = join_backends(*host, *device, 1);
  const Plan plan = SmallModel::plan(SmallModel::Kind::Hybrid, true);
  const auto drafts_on = [&](Backend& backend) {
    Engine engine(backend, plan, kOptions);
    Sequence sequence = engine.new_sequence();
    const Tokens text = random_tokens(4, 1);
    prefill(engine, sequence, text);
    const Feed feed{sequence, std::span(text).first(1), {{.candidates = 20, .drafting = {.count = 5, .seed = 3}}}};
    return engine.draft({&feed, 1})[0].drafts;
  };
  EXPECT_EQ(drafts_on(*joined), drafts_on(*host));
}

TEST(DraftRunOnCpu, RefusesWhatDoesNotFitAndChangesNothing) {
  const std::unique_ptr<Backend> backend = make_cpu_backend(1);
  const Plan plan = SmallModel::plan(SmallModel::Kind::Hybrid, true);
  Engine engine(*backend, plan, kOptions);
  Sequence sequence = engine.new_sequence();
  const Tokens text = random_tokens(kOptions.capacity.context - 2, 1);
  prefill(engine, sequence, text);
  for (const uint32_t count : {0U, 3U, kMaxDrafts + 1}) {
    const Feed feed{sequence, std::span(text).first(1), {{.drafting = {.count = count}}}};
    EXPECT_THROW(engine.draft({&feed, 1}), Error) << count;
    EXPECT_EQ(sequence.length(), text.size());
  }
}

TEST(DraftRequest, MovesPenaltiesToTheDraftersColumns) {
  const Sampler sampler({.logit_bias = {{3, 1}, {4, 2}, {20, 3}, {30, 4}}}, 50);
  const Tokens listed{40, 30};
  const Output output = draft_request(&sampler, 2, {.fixed = {1, 4, 9}, .listed = 8}, 11, listed);
  std::vector<std::pair<uint32_t, float>> biases;
  biases.reserve(output.adjustments.size());
  for (const Adjustment& change : output.adjustments) biases.emplace_back(change.token, change.bias);
  EXPECT_EQ(biases, (std::vector<std::pair<uint32_t, float>>{{1, 2}, {4, 4}}));
  EXPECT_EQ(output.candidates, 5);
}

}  // namespace
}  // namespace ridge::test
