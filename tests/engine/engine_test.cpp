// Batches and snapshots, on every back end.

#include "engine/engine.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "engine/memory_plan.h"
#include "lab/stepping.h"
#include "support/backends.h"
#include "support/small_model.h"

namespace ridge::test {
namespace {

using Tokens = std::vector<uint32_t>;
using Logits = std::vector<float>;  // a row for each position
using Kind = SmallModel::Kind;

constexpr double kAgreement = 1e-5;
constexpr uint32_t kContext = 256;
constexpr uint32_t kRows = 48;

template <class T>
std::vector<T> operator+(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Tokens first(const Tokens& tokens, size_t count) { return {tokens.begin(), tokens.begin() + count}; }

double log_sum_exp(const float* row) {
  double sum = 0;
  for (uint32_t i = 0; i < kSmallVocabulary; ++i) sum += std::exp(double{row[i]});
  return std::log(sum);
}

// Over the rows of `ours`, and as many at the end of `expected`.
double mean_kl(const Logits& expected, const Logits& ours) {
  double sum = 0;
  for (size_t start = 0; start < ours.size(); start += kSmallVocabulary) {
    const float* p = &expected[expected.size() - ours.size() + start];
    const float* q = &ours[start];
    const double p_sum = log_sum_exp(p);
    const double q_sum = log_sum_exp(q);
    for (uint32_t i = 0; i < kSmallVocabulary; ++i) sum += std::exp(p[i] - p_sum) * (p[i] - p_sum - q[i] + q_sum);
  }
  return sum * kSmallVocabulary / ours.size();
}

Feed feed_all(Sequence& sequence, std::span<const uint32_t> tokens) {
  Feed feed{sequence, tokens};
  for (uint32_t row = 0; row < tokens.size(); ++row) feed.outputs.push_back({row});
  return feed;
}

class EngineTest : public BackendTest {
 protected:
  Engine& load(Kind kind, uint32_t sequences, uint32_t snapshots) {
    engine_.reset();
    plan_ = SmallModel::plan(kind);
    const Workload workload{.context = {kContext, true},
                            .rows = {kRows, true},
                            .sequences = sequences,
                            .snapshots = snapshots,
                            .outputs = kRows,
                            .precision = Precision::Exact};
    return engine_.emplace(*backend_, plan_, plan_memory(*backend_, plan_, workload));
  }

  Logits last_logits(size_t first_row, size_t rows) {
    Logits logits(rows * kSmallVocabulary);
    engine_->read_logits(first_row, logits);
    return logits;
  }

  Logits read(Sequence& sequence, std::span<const uint32_t> tokens) {
    Logits logits;
    for (size_t start = 0; start < tokens.size(); start += kRows) {
      const size_t rows = std::min<size_t>(kRows, tokens.size() - start);
      engine_->step(feed_all(sequence, tokens.subspan(start, rows)));
      logits = logits + last_logits(0, rows);
    }
    return logits;
  }

  Logits alone(const Tokens& tokens) {
    Sequence sequence = engine_->new_sequence();
    return read(sequence, tokens);
  }

  Plan plan_;
  std::optional<Engine> engine_;
};

INSTANTIATE_TEST_SUITE_P(, EngineTest, testing::ValuesIn(all_backends()), testing::PrintToStringParamName());

TEST_P(EngineTest, OneChangedTokenFarBackBreaksAgreement) {
  load(Kind::Hybrid, 1, 0);
  const Tokens tokens = random_tokens(100, 1);
  Tokens changed = tokens;
  changed[3] = (changed[3] + 1) % kSmallVocabulary;
  const Logits other = alone(changed);
  EXPECT_GT(mean_kl(alone(tokens), Logits(other.end() - 10L * kSmallVocabulary, other.end())), 10 * kAgreement);
}

TEST_P(EngineTest, TwoSequencesInOneBatchAgreeWithEachAlone) {
  Engine& engine = load(Kind::Hybrid, 2, 0);
  // Prefill beside prefill, prefill beside decode, and decode beside decode, with the pages interleaved.
  const std::vector<std::pair<uint32_t, uint32_t>> widths{{17, 31}, {1, 32}, {46, 1}, {1, 1}, {1, 1}, {3, 2}, {20, 28}};
  const Tokens tokens_a = random_tokens(89, 1);
  const Tokens tokens_b = random_tokens(96, 2);
  const Logits expected_a = alone(tokens_a);
  const Logits expected_b = alone(tokens_b);

  Sequence a = engine.new_sequence();
  Sequence b = engine.new_sequence();
  Logits logits_a;
  Logits logits_b;
  for (const auto& [rows_a, rows_b] : widths) {
    engine.step(std::vector{feed_all(a, std::span(tokens_a).subspan(a.length(), rows_a)),
                            feed_all(b, std::span(tokens_b).subspan(b.length(), rows_b))});
    logits_a = logits_a + last_logits(0, rows_a);
    logits_b = logits_b + last_logits(rows_a, rows_b);
  }
  ASSERT_EQ(logits_a.size() + logits_b.size(), expected_a.size() + expected_b.size());
  EXPECT_LT(mean_kl(expected_a, logits_a), kAgreement);
  EXPECT_LT(mean_kl(expected_b, logits_b), kAgreement);
}

TEST_P(EngineTest, ARestoredSequenceAgreesWithOneNeverInterrupted) {
  Engine& engine = load(Kind::Hybrid, 2, 1);
  for (const uint32_t length : {1, 63, 64, 70}) {
    SCOPED_TRACE(length);
    const Tokens start = random_tokens(length, 1);
    const Tokens rest = random_tokens(12, 2);
    const Logits expected = alone(start + rest);

    Sequence sequence = engine.new_sequence();
    prefill(engine, sequence, start);
    const Snapshot snapshot = sequence.snapshot();
    prefill(engine, sequence, random_tokens(66, 3));
    sequence.restore(snapshot);
    Logits logits = read(sequence, first(rest, 1));

    // A second holder of the same pages writes other tokens at the same positions.
    Sequence other = engine.new_sequence();
    other.restore(snapshot);
    prefill(engine, other, random_tokens(5, 4));
    logits = logits + read(sequence, std::span(rest).subspan(1));
    EXPECT_LT(mean_kl(expected, logits), kAgreement);

    other.restore(snapshot);
    EXPECT_LT(mean_kl(expected, read(other, rest)), kAgreement);
  }
  EXPECT_EQ(engine.free_pages(), engine.capacity().pages);
  EXPECT_EQ(engine.free_slots(), engine.capacity().slots);
}

TEST_P(EngineTest, ThePlannedPagesHoldAFullContextBesideASnapshot) {
  Engine& engine = load(Kind::Hybrid, 1, 1);
  Sequence sequence = engine.new_sequence();
  prefill(engine, sequence, random_tokens(70, 1));
  const Snapshot snapshot = sequence.snapshot();
  prefill(engine, sequence, random_tokens(kContext - 70, 2));
  EXPECT_EQ(engine.free_pages(), 0);
  EXPECT_THROW(prefill(engine, sequence, Tokens{1}), InputError);
  EXPECT_EQ(sequence.length(), kContext);
}

TEST_P(EngineTest, ARefusedStepChangesNothing) {
  Engine& engine = load(Kind::Hybrid, 2, 0);
  Sequence a = engine.new_sequence();
  Sequence b = engine.new_sequence();
  const Tokens good{1, 2};
  const Tokens unknown{kSmallVocabulary};
  const Tokens wide(kRows);
  EXPECT_THROW(engine.step(std::vector<Feed>{{a, good}, {b, unknown}}), InputError);
  EXPECT_THROW(engine.step(std::vector<Feed>{{a, good}, {b, wide}}), Error);
  EXPECT_THROW(engine.step(std::vector<Feed>{{a, good}, {a, good}}), Error);
  EXPECT_THROW(engine.step({a, good, {{.row = 2}}}), Error);
  EXPECT_THROW(engine.step({a, good, {{.candidates = kMaxCandidates + 1}}}), Error);
  EXPECT_THROW(engine.step({a, good, {{.adjustments = {{kSmallVocabulary}}}}}), Error);
  EXPECT_THROW(engine.new_sequence(), Error);
  EXPECT_EQ(a.length() + b.length(), 0);
  EXPECT_EQ(engine.free_pages(), engine.capacity().pages);
}

TEST_P(EngineTest, PenaltiesReachTheDevice) {
  Engine& engine = load(Kind::Hybrid, 1, 0);
  Sequence sequence = engine.new_sequence();
  Sampler sampler({.temperature = 1, .top_k = 0, .presence_penalty = 100}, kSmallVocabulary);
  Tokens seen;
  for (Tokens unread{5, 6, 7}; seen.size() < 60; seen.push_back(unread[0])) {
    unread = {advance(engine, sequence, sampler, unread).value()};
    EXPECT_EQ(std::ranges::count(seen, unread[0]), 0);
  }
}

}  // namespace
}  // namespace ridge::test
