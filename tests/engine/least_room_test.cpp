// The batcher in the least room that one reply, or one chat, is given.

#include "engine/batcher_fixture.h"

namespace ridge::test {
namespace {

constexpr uint32_t kRows = 48;

class LeastRoomTest : public BatcherTest {
 protected:
  // Without room for a snapshot, nothing is cached.
  void load_alone(Kind kind, uint32_t snapshots) {
    load(kind, 1, 0);
    batcher_.reset();
    const Workload workload{
        .context = {kContext, true}, .rows = {kRows, true}, .snapshots = snapshots, .precision = Precision::Exact};
    engine_.emplace(*backend_, plan_, plan_memory(*backend_, plan_, workload));
    batcher_.emplace(*engine_, CacheLimits{.keeps_state = snapshots > 0}, nullptr, Speculation(), kNoTurnEnds, false);
  }

  // The prompt and its reply of two tokens.
  Tokens converse(const Tokens& prompt, uint32_t stable, uint32_t expected_cached) {
    const auto job = add({.tokens = prompt, .boundaries = {stable}});
    run();
    expect_as_cold(*job);
    EXPECT_EQ(job->report->cached_tokens, expected_cached);
    return joined(prompt, job->reply);
  }
};

INSTANTIATE_TEST_SUITE_P(, LeastRoomTest, testing::Values(BackendCase{"cpu", [] { return make_cpu_backend(1); }}),
                         testing::PrintToStringParamName());

TEST_P(LeastRoomTest, AChatThatOnlyGrowsReadsEachTokenOnce) {
  for (const Kind kind : {Kind::Attention, Kind::Hybrid}) {
    load_alone(kind, 1);
    Tokens history;
    for (int turn = 0; turn < 3; ++turn)
      history = converse(joined(history, fresh(30)), history.size() + 29, history.size());
  }
}

TEST_P(LeastRoomTest, ARewrittenLastTurnIsReadFromWhereItChanges) {
  const Tokens thought_opening{90, 91}, answer{92, 93, 94};
  for (const Kind kind : {Kind::Attention, Kind::Hybrid}) {
    load_alone(kind, 1);
    Tokens history;
    for (uint32_t turn = 0, stable = 0; turn < 3; ++turn) {
      history = joined(history, fresh(40));
      const uint32_t expected = std::exchange(stable, history.size());
      converse(joined(history, thought_opening), stable, expected);
      history = joined(history, answer);
    }
  }
}

TEST_P(LeastRoomTest, ARetryResumesAtTheSnapshotAndAnEarlierEditStartsAgain) {
  load_alone(Kind::Hybrid, 1);
  Tokens prompt = fresh(70);
  converse(prompt, 66, 0);
  converse(prompt, 66, 66);
  prompt[65] = (prompt[65] + 1) % kSmallVocabulary;
  converse(prompt, 66, 0);
}

TEST_P(LeastRoomTest, ACancelledPrefillIsResumed) {
  load_alone(Kind::Hybrid, 1);
  const Tokens prompt = fresh(110);
  const auto job = add({prompt});
  batcher_->step();
  job->cancel();
  run();
  EXPECT_EQ(job->report->status, Status::Cancelled);
  converse(prompt, 109, kRows);
}

TEST_P(LeastRoomTest, AReplyFillsTheContextToItsLastToken) {
  for (const Kind kind : {Kind::Attention, Kind::Hybrid}) {
    for (const uint32_t snapshots : {0, 1}) {
      load_alone(kind, snapshots);
      const auto job = add({fresh(kContext - 8)}, 20);
      run();
      expect_as_cold(*job);
      EXPECT_EQ(std::pair(job->report->status, job->rows.size()), std::pair(Status::ContextFull, size_t{9}));
      EXPECT_EQ(batcher_->counts().pauses, 0);
    }
  }
}

TEST_P(LeastRoomTest, WithoutACacheThePromptIsReadInWholeBatches) {
  load_alone(Kind::Hybrid, 0);
  const auto job = add({.tokens = fresh(3 * kRows), .boundaries = {10, 100}}, 0);
  for (int step = 0; step < 3; ++step) batcher_->step();
  EXPECT_TRUE(job->report);
  run();
  EXPECT_EQ(batcher_->counts().cache.device, 0);
}

}  // namespace
}  // namespace ridge::test
