// Which jobs run when.

#include <array>

#include "engine/batcher_fixture.h"

namespace ridge::test {
namespace {

TEST_P(CpuBatcherTest, RepliesThatOutgrowThePoolTakeTurns) {
  for (const uint64_t ram_bytes : {kPlenty, uint64_t{0}}) {
    load(Kind::Hybrid, 3, ram_bytes);
    const std::array jobs{add({fresh(60)}, 250), add({fresh(50)}, 250), add({fresh(40)}, kContext)};
    run();
    EXPECT_GT(batcher_->counts().pauses, 0);
    EXPECT_EQ(batcher_->counts().computed_tokens == 150, ram_bytes > 0);
    EXPECT_EQ(jobs[2]->report->status, Status::ContextFull);
    for (const auto& job : jobs) expect_as_cold(*job);
  }
}

TEST_P(CpuBatcherTest, RepliesGoOnDuringALongPromptAndItsRetryResumes) {
  load(Kind::Hybrid, 2, 0);
  const auto talker = add({fresh(3)}, 60);
  batcher_->step();
  const Prompt prompt{fresh(380)};
  const auto reader = add(prompt);
  while (batcher_->counts().computed_tokens < 3 + 4 * 48) batcher_->step();
  EXPECT_GE(talker->rows.size(), 4);
  reader->cancel();
  batcher_->step();
  EXPECT_EQ(reader->report->status, Status::Cancelled);
  run();
  EXPECT_EQ(ask(prompt), 4 * 48);
  expect_as_cold(*talker);
}

TEST_P(CpuBatcherTest, ALongPromptGetsHalfOfTheRowsWhileShortOnesKeepComing) {
  load(Kind::Attention, 3, 0);
  const auto long_one = add({fresh(240)}, 0);
  std::array<std::shared_ptr<Recital>, 2> short_ones;
  uint32_t passed = 0;
  while (!long_one->report && passed < 100) {
    for (auto& job : short_ones) {
      passed += job && job->report;
      if (!job || job->report) job = add({fresh(40)}, 0);
    }
    batcher_->step();
  }
  EXPECT_GE(passed, 2);
  EXPECT_LE(passed, 240 / 40);
  expect_as_cold(*long_one);
}

TEST_P(CpuBatcherTest, AJobThatFitsPassesOneThatWaitsForRoomButNeverDelaysIt) {
  for (const Kind kind : {Kind::Hybrid, Kind::Attention}) {
    load(kind, 3, kPlenty);
    const auto holder = add({fresh(130)}, 30), large = add({fresh(440)}), brief = add({fresh(10)});
    const auto lengthy = add({fresh(70)}, 150);
    while (!holder->report) batcher_->step();
    EXPECT_TRUE(brief->report);
    EXPECT_FALSE(lengthy->rows.empty());
    EXPECT_TRUE(large->rows.empty());

    const size_t written = lengthy->rows.size();
    while (large->rows.empty()) batcher_->step();
    EXPECT_EQ(lengthy->rows.size(), written);
    run();
    EXPECT_EQ(batcher_->counts().computed_tokens, 130 + 440 + 10 + 70);
    for (const auto& job : {holder, large, brief, lengthy}) expect_as_cold(*job);
  }
}

TEST_P(CpuBatcherTest, RepliesThatHaveHadTheirTurnGiveTheirPlaceOrTheirPagesToANewJob) {
  for (const uint32_t prompt_tokens : {5, 440}) {
    load(Kind::Hybrid, prompt_tokens == 5 ? 2 : 3, kPlenty, 0);
    const std::array lengthy{add({fresh(5)}, 100), add({fresh(5)}, 100)};
    while (lengthy[1]->rows.size() < 3) batcher_->step();
    EXPECT_EQ(batcher_->counts().pauses, 0);
    const auto newcomer = add({fresh(prompt_tokens)});
    batcher_->step();
    EXPECT_GT(batcher_->counts().pauses, 0);
    run();
    EXPECT_EQ(batcher_->counts().computed_tokens, 5 + 5 + prompt_tokens);
    for (const auto& job : {lengthy[0], lengthy[1], newcomer}) expect_as_cold(*job);
  }
}

TEST_P(CpuBatcherTest, WithinItsTurnAReplyKeepsItsPlace) {
  load(Kind::Hybrid, 1, kPlenty);
  const auto first = add({fresh(5)}, 20), second = add({fresh(5)});
  while (!first->report) batcher_->step();
  EXPECT_TRUE(second->rows.empty());
}

TEST_P(CpuBatcherTest, RepliesWhosePenaltiesDoNotFitOneStepAlternate) {
  load(Kind::Attention, 2, 0);
  const std::array jobs{add({fresh(5)}, 20), add({fresh(5)}, 20)};
  batcher_->step();
  for (const auto& job : jobs) job->wanted.adjustments.resize(kMaxAdjustments);
  while (!jobs[0]->report) batcher_->step();
  EXPECT_GE(jobs[1]->rows.size(), 19);
}

TEST_P(CpuBatcherTest, AJobThatIsNotReadyHoldsUpNoOther) {
  load(Kind::Hybrid, 2, 0);
  const auto slow = add({fresh(5)}, 5);
  batcher_->step();
  slow->ready = false;
  batcher_->step();
  const auto other = add({fresh(100)}, 5);
  while (!other->report) batcher_->step();
  EXPECT_EQ(slow->rows.size(), 1);
  slow->ready = true;
  run();
  expect_as_cold(*slow);
}

}  // namespace
}  // namespace ridge::test
