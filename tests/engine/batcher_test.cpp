// The batcher and its cache.

#include <array>
#include <fstream>

#include "engine/batcher_fixture.h"
#include "support/privacy.h"

namespace ridge::test {
namespace {

TEST_P(BatcherTest, ConversationsThatDisplaceEachOtherComeBackFromRamAndFromDisk) {
  for (const bool from_disk : {false, true}) {
    load(Kind::Hybrid, 1, from_disk ? 0 : kPlenty);
    if (from_disk) restart(kPlenty);
    std::array histories{History().with(fresh(300)), History().with(fresh(330))};
    for (uint32_t turn = 0; turn < 6; ++turn) {
      History& history = histories[turn % 2];
      const uint32_t known = turn < 2 ? 0 : history.size();
      history.add(fresh(20));
      EXPECT_EQ(ask(history.with(fresh(3)).prompt), known);
      if (from_disk && turn == 3) restart(kPlenty);
    }
  }
}

TEST_P(CpuBatcherTest, AnEditResumesAtItsMessageOrWithoutRecurrentStateAtItsToken) {
  for (const Kind kind : {Kind::Hybrid, Kind::Attention}) {
    load(kind, 1, kPlenty);
    History history;
    for (const uint32_t size : {64, 30, 34, 1, 90, 17}) history.add(fresh(size));
    EXPECT_EQ(ask(history.prompt), 0);
    for (const uint32_t start : {219, 129, 94, 64}) {
      Prompt edited = history.prompt;
      edited.tokens[start + 9] = (edited.tokens[start + 9] + 1) % kSmallVocabulary;
      EXPECT_EQ(ask(edited), kind == Kind::Hybrid ? start : start + 9);
    }
  }
}

TEST_P(CpuBatcherTest, AStartThatJobsShareIsReadOnce) {
  for (const Kind kind : {Kind::Hybrid, Kind::Attention}) {
    load(kind, 3, 0);
    const Tokens start = fresh(200);
    std::array<std::shared_ptr<Recital>, 3> jobs;
    for (uint32_t i = 0; i < jobs.size(); ++i) jobs[i] = add({joined(start, {i, 1, 2})});
    run();
    EXPECT_EQ(batcher_->counts().computed_tokens, 200 + 3 * 3);
    for (const auto& job : jobs) expect_as_cold(*job);
  }
}

TEST_P(CpuBatcherTest, SaltsKeepClientsApartOnTheDeviceInRamAndOnDisk) {
  enum class Place { Device, Ram, Disk };
  for (const Place place : {Place::Device, Place::Ram, Place::Disk}) {
    load(Kind::Hybrid, 1, place == Place::Ram ? kPlenty : 0);
    if (place == Place::Disk) restart(kPlenty);
    Prompt prompt = History().with(fresh(70)).with(fresh(3)).prompt;
    for (const std::string_view salt : {"", "one", "two"}) {
      prompt.salt = cache_salt(salt);
      EXPECT_EQ(ask(prompt), 0);
      if (place == Place::Ram) ask({fresh(kContext - 10)});
      if (place == Place::Disk) restart(kPlenty);
      EXPECT_EQ(ask(prompt), 70);
    }
  }
}

TEST_P(CpuBatcherTest, AJobNeitherWaitsForNorSharesAStartUnderAnotherSalt) {
  load(Kind::Attention, 2, 0);
  const Tokens tokens = fresh(100);
  add({tokens});
  const auto salted = add({.tokens = tokens, .salt = cache_salt("one")});
  batcher_->step();
  EXPECT_EQ(batcher_->counts().running, 2);
  run();
  EXPECT_EQ(batcher_->counts().computed_tokens, 200);
  expect_as_cold(*salted);
}

TEST(CacheSalt, IsZeroIfEmptyAndNeverStandsForAPage) {
  EXPECT_EQ(cache_salt(""), Digest());
  const StateKey page{.tokens = Tokens(kPageTokens, 0x41414141)};
  EXPECT_NE(cache_salt(std::string(kPageTokens * sizeof(uint32_t), 'A')), page.after());
}

TEST_P(CpuBatcherTest, AFailedJobLeavesNothingInTheCache) {
  load(Kind::Hybrid, 2, kPlenty);
  const Prompt prompt = History().with(fresh(100)).with(fresh(9)).prompt;
  const auto failing = add(prompt), other = add({fresh(100)}, 9);
  failing->fails = true;
  run();
  EXPECT_EQ(failing->report->status, Status::Failed);
  expect_as_cold(*other);
  EXPECT_EQ(ask(prompt), 0);
}

TEST_P(CpuBatcherTest, TheSnapshotBeforeARunOfCallsOutlastsThoseWithinIt) {
  load(Kind::Hybrid, 1, 0);
  batcher_.emplace(*engine_, CacheLimits{8 * engine_->store().program.state_bytes(StatePart::Slot)});
  const History question = History().with(fresh(40)).with(fresh(20));
  History calls = question;
  calls.prompt.stable_length = question.size() + 2;
  for (int call = 0; call < 30; ++call) {
    calls.add(fresh(10));
    ask(calls.prompt);
  }
  EXPECT_EQ(ask(question.with(fresh(10)).prompt), question.size());
}

TEST_P(CpuBatcherTest, RandomTrafficKeepsEveryLimitAndLeaksNoState) {
  constexpr uint64_t kRam = 100'000, kDisk = 300'000;
  for (const Kind kind : {Kind::Hybrid, Kind::Attention}) {
    load(kind, 3, 0);
    restart(kDisk, kind == Kind::Hybrid ? "one" : "two");
    batcher_.emplace(*engine_, CacheLimits{kRam, kDisk, &*folder_}, nullptr, Speculation(),
                     kind == Kind::Hybrid ? 0 : kNoTurnEnds);
    std::mt19937 random(++seed_);
    std::vector<History> histories(5, History().with(fresh(70)));
    std::vector<std::shared_ptr<Recital>> jobs;
    while (jobs.size() < 500) {
      History& history = histories[random() % histories.size()];
      if (history.size() > 200) history = random() % 2 == 0 ? History() : histories[random() % histories.size()];
      if (history.size() > 200) continue;
      history.add(fresh(1 + random() % 40));
      jobs.push_back(add(history.prompt, random() % 8));
      if (random() % 2 == 0) history.add(joined(jobs.back()->reply, {0}));
      if (random() % 8 == 0) jobs[jobs.size() - 1 - random() % std::min<size_t>(jobs.size(), 3)]->cancel();
      for (uint32_t steps = random() % 12; steps > 0; --steps) {
        random() % 4 == 0 ? static_cast<void>(batcher_->cache().tidy()) : batcher_->step();
        ASSERT_LE(batcher_->counts().cache.ram, kRam);
        ASSERT_LE(batcher_->counts().cache.disk, kDisk);
      }
    }
    run();
    EXPECT_GT(batcher_->counts().cached_tokens, batcher_->counts().computed_tokens);
    for (const auto& job : jobs) expect_as_cold(*job);
    restart(kDisk, "three");
    EXPECT_EQ(bytes_on_disk(), batcher_->counts().cache.disk);
    EXPECT_GT(bytes_on_disk(), kDisk / 2);
    EXPECT_EQ(complaints_, 0);
  }
}

TEST_P(CpuBatcherTest, DamagedOrForeignFilesAreNeverUsed) {
  load(Kind::Hybrid, 1, 0);
  const Prompt prompt = History().with(fresh(70)).with(fresh(70)).with(fresh(3)).prompt;
  restart(kPlenty);
  ask(prompt);
  restart(kPlenty, "another");
  EXPECT_EQ(batcher_->cache().match(prompt.tokens, {}).paged_length, 0);
  restart(kPlenty);

  const std::vector<fs::directory_entry> files(fs::directory_iterator(path_), {});
  for (const fs::directory_entry& file : files) {
    EXPECT_TRUE(is_private(file)) << file;
    const auto size = static_cast<std::streamoff>(file.file_size());
    if (size == 0) continue;
    for (const std::streamoff place : {std::streamoff{8}, std::streamoff{60}, size - 1}) {
      std::fstream stream(file.path(), std::ios::in | std::ios::out | std::ios::binary);
      const int byte = stream.seekg(place).get();
      stream.seekp(place).put(static_cast<char>(byte ^ 1));
      stream.close();
      restart(kPlenty);
      ask(prompt);
      restart(kPlenty);
      EXPECT_EQ(ask(prompt), 140);
    }
  }
  EXPECT_GT(complaints_, 0);
}

TEST_P(CpuBatcherTest, ASmallerLimitOnDiskKeepsTheStartOfTheLatestConversation) {
  load(Kind::Attention, 1, 0);
  restart(kPlenty);
  const Tokens tokens = fresh(400);
  ask({tokens});
  restart(3 * StateFolder::file_bytes(engine_->store().program.state_bytes(StatePart::Page)));
  EXPECT_EQ(ask({tokens}), 3 * kPageTokens);
}

INSTANTIATE_TEST_SUITE_P(, BatcherTest, testing::ValuesIn(all_backends()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, CpuBatcherTest, testing::Values(BackendCase{"cpu", [] { return make_cpu_backend(1); }}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ridge::test
