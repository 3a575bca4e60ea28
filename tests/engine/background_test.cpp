// Work that must cost a conversation nothing: an editor's completions, and reading ahead.

#include <array>

#include "engine/batcher_fixture.h"

namespace ridge::test {
namespace {

Prompt completion_of(Tokens tokens, std::vector<uint32_t> boundaries = {}) {
  return {.tokens = std::move(tokens), .boundaries = std::move(boundaries), .worth = Worth::Completion};
}

void read_ahead(Batcher& batcher, const History& history) {
  batcher.ahead().expect(history.prompt);
  while (batcher.ahead().step()) continue;
}

TEST_P(CpuBatcherTest, ACompletionOvertakesALongPromptWhetherItLacksRowsAPlaceOrPages) {
  for (const auto& [sequences, tokens] : {std::pair(2U, 300U), {1U, 300U}, {2U, 480U}}) {
    load(Kind::Hybrid, sequences, kPlenty);
    const auto agent = add({fresh(tokens)});
    batcher_->step();
    const uint64_t read = batcher_->counts().computed_tokens;
    const auto completion = add(completion_of(fresh(60)), 8);
    while (!completion->report) batcher_->step();
    EXPECT_EQ(batcher_->counts().computed_tokens, read + 60);
    run();
    EXPECT_EQ(batcher_->counts().computed_tokens, tokens + 60);
    for (const auto& job : {agent, completion}) expect_as_cold(*job);
  }
}

TEST_P(CpuBatcherTest, ACompletionWaitsIfTheOtherPromptWouldBeLost) {
  load(Kind::Hybrid, 2, 0);
  const auto agent = add({fresh(480)});
  batcher_->step();
  const auto completion = add(completion_of(fresh(100)));
  while (!agent->report) batcher_->step();
  EXPECT_TRUE(completion->rows.empty());
  run();
}

TEST_P(CpuBatcherTest, APromptEndsThoughCompletionsAlwaysWantItsPlace) {
  load(Kind::Hybrid, 1, kPlenty);
  const auto agent = add({fresh(200)});
  std::array<std::shared_ptr<Recital>, 2> completions;
  for (int step = 0; step < 200 && !agent->report; ++step) {
    for (auto& job : completions) {
      if (!job || job->report) job = add(completion_of(fresh(10)));
    }
    batcher_->step();
  }
  ASSERT_TRUE(agent->report);
  run();
  expect_as_cold(*agent);
}

TEST_P(CpuBatcherTest, ACompletionThatRunsOnStopsOvertaking) {
  load(Kind::Attention, 2, 0);
  const auto completion = add(completion_of(fresh(5)), 300);
  while (completion->rows.size() < kLongestUrgentReply) batcher_->step();
  add({fresh(20)});
  batcher_->step();
  EXPECT_EQ(batcher_->counts().computed_tokens, 25);
  batcher_->cancel_all();
  run();
}

TEST_P(CpuBatcherTest, AnotherModelsCompletionHoldsUpPromptsAndAnyOfItsJobsHoldsUpReadingAhead) {
  using Chores = StateTiers::Chores;
  load(Kind::Hybrid, 2, 0);
  const auto traffic = std::make_shared<Traffic>();
  batcher_.emplace(*engine_, CacheLimits(), nullptr, Speculation(), kNoTurnEnds, true, traffic);
  Engine other_engine(*cpu_, plan_, plan_memory(*cpu_, plan_, {.context = {kContext, true}}));
  Batcher other(other_engine, {}, nullptr, {}, kNoTurnEnds, true, traffic);
  const auto start_other = [&](const Prompt& prompt) {
    other.add(std::make_shared<Recital>(prompt.tokens, fresh(3)), prompt);
    other.step();
  };

  for (const bool is_completion : {true, false}) {
    start_other(is_completion ? completion_of(fresh(5)) : Prompt{fresh(5)});
    const auto agent = add({fresh(10)});
    batcher_->step();
    EXPECT_EQ(agent->rows.empty(), is_completion);
    while (!other.idle()) other.step();
    batcher_->step();
    EXPECT_FALSE(agent->rows.empty());
    run();
  }

  const History rendered = History().with(fresh(100));
  batcher_->ahead().expect(rendered.prompt);
  while (batcher_->counts().read_ahead_tokens == 0) batcher_->use_spare_time();
  const uint64_t read = batcher_->counts().read_ahead_tokens;
  start_other({fresh(5)});
  EXPECT_EQ(batcher_->use_spare_time(), Chores::Blocked);
  EXPECT_EQ(batcher_->counts().read_ahead_tokens, read);
  while (!other.idle()) other.step();
  while (batcher_->use_spare_time() != Chores::Done) continue;
  EXPECT_EQ(ask(rendered.with(fresh(9)).prompt), 100);
}

TEST_P(CpuBatcherTest, AStreamOfCompletionsReusesItsOwnRoom) {
  for (const Kind kind : {Kind::Hybrid, Kind::Attention}) {
    load(kind, 2, 0);
    const History agent = History().with(fresh(200));
    ask(agent.with(fresh(3)).prompt);
    for (int file = 0; file < 6; ++file) {
      const Tokens code = fresh(70);
      for (int key = 0; key < 5; ++key) {
        EXPECT_GE(ask(completion_of(joined(code, fresh(40)), {70})), key == 0 ? 0 : 70);
      }
    }
    EXPECT_GE(ask(agent.with(fresh(3)).prompt), agent.size());
  }
}

TEST_P(CpuBatcherTest, CompletionsAreNotWrittenToDisk) {
  load(Kind::Hybrid, 2, 0);
  restart(kPlenty);
  for (int i = 0; i < 6; ++i) ask(completion_of(fresh(150), {70}));
  restart(kPlenty);
  EXPECT_EQ(bytes_on_disk(), 0);
}

TEST_P(CpuBatcherTest, ATurnThatWasReadAheadComputesOnlyItsNewMessage) {
  for (const Kind kind : {Kind::Hybrid, Kind::Attention}) {
    load(kind, 4, 0);
    const History question = History().with(fresh(70));
    const Prompt asked = question.with(fresh(3)).prompt;
    const auto first = add(asked, 40);
    run();
    const History rendered = question.with(fresh(90));
    const uint64_t computed = batcher_->counts().computed_tokens;
    read_ahead(*batcher_, rendered);
    EXPECT_EQ(batcher_->counts().computed_tokens, computed);
    EXPECT_EQ(ask(rendered.with(fresh(9)).prompt), rendered.size());

    // The reply as it was written, and the prompt that it answered, are still there.
    EXPECT_EQ(ask({joined(joined(asked.tokens, first->reply), fresh(5))}), asked.tokens.size() + 40);
    EXPECT_GE(ask(asked), question.size());
  }
}

TEST_P(CpuBatcherTest, ARequestInterruptsReadingAheadWhichThenGoesOn) {
  load(Kind::Hybrid, 3, 0);
  const History rendered = History().with(fresh(200));
  batcher_->ahead().expect(rendered.prompt);
  while (batcher_->counts().read_ahead_tokens == 0) batcher_->ahead().step();
  const uint64_t read = batcher_->counts().read_ahead_tokens;
  EXPECT_TRUE(batcher_->idle());
  EXPECT_EQ(ask({fresh(50)}), 0);
  EXPECT_EQ(batcher_->counts().read_ahead_tokens, read);
  while (batcher_->ahead().step()) continue;
  EXPECT_EQ(batcher_->counts().read_ahead_tokens, 200);
  EXPECT_EQ(ask(rendered.with(fresh(9)).prompt), 200);
}

TEST_P(CpuBatcherTest, ReadingAheadMayMoveAConversationToRamButNeverLosesIt) {
  for (const Kind kind : {Kind::Hybrid, Kind::Attention}) {
    for (const uint64_t ram_bytes : {uint64_t{0}, kPlenty}) {
      load(kind, 2, ram_bytes);
      const History other = History().with(fresh(300));
      ask(other.with(fresh(3)).prompt);
      read_ahead(*batcher_, History().with(fresh(400)));
      EXPECT_EQ(batcher_->counts().read_ahead_tokens == 400, ram_bytes > 0);
      // This needs the room that the guess took.
      ask({fresh(100)});
      EXPECT_GE(ask(other.with(fresh(3)).prompt), other.size());
    }
  }
}

TEST_P(CpuBatcherTest, RandomTrafficWithGuessesAndCompletionsStaysExact) {
  for (const Kind kind : {Kind::Hybrid, Kind::Attention}) {
    load(kind, 2, 100'000, kind == Kind::Hybrid ? 0 : kNoTurnEnds);
    std::mt19937 random(++seed_);
    std::vector<History> histories(3);
    std::vector<std::shared_ptr<Recital>> jobs;
    while (jobs.size() < 80) {
      History& history = histories[random() % histories.size()];
      if (history.size() > 200) history = History();
      history.add(fresh(1 + random() % 60));
      Prompt prompt = history.prompt;
      prompt.worth = static_cast<Worth>(random() % 3);
      prompt.worth == Worth::Guess ? batcher_->ahead().expect(prompt) : jobs.push_back(add(prompt, random() % 4));
      for (uint32_t steps = random() % 14; steps > 0; --steps) {
        batcher_->idle() ? static_cast<void>(batcher_->ahead().step()) : batcher_->step();
      }
    }
    run();
    EXPECT_GT(batcher_->counts().read_ahead_tokens, 0);
    for (const auto& job : jobs) expect_as_cold(*job);
  }
}

}  // namespace
}  // namespace ridge::test
