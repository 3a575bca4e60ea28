// The batcher and its cache. Whatever they do, a job must see the logits of a cold run of its own.

#include "engine/batcher.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "engine/generation.h"
#include "engine/memory_plan.h"
#include "support/backends.h"
#include "support/small_model.h"

namespace ridge::test {
namespace {

namespace fs = std::filesystem;
using Tokens = std::vector<uint32_t>;
using Kind = SmallModel::Kind;
using Status = JobReport::Status;

constexpr uint32_t kContext = 512;
constexpr uint64_t kPlenty = 1 << 30;
constexpr double kNoTurnEnds = 1e9;  // seconds

Tokens joined(Tokens first, const Tokens& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Writes a given reply, and keeps the logits that came before each token and after the last.
class Recital : public Job {
 public:
  Recital(Tokens given_prompt, Tokens given_reply) : prompt(std::move(given_prompt)), reply(std::move(given_reply)) {}

  bool is_ready() override { return ready; }
  Output request() override { return wanted; }

  Tokens advance(const Candidates& /*candidates*/, const Sampler::ReadLogits& read_logits) override {
    read_logits(rows.emplace_back(kSmallVocabulary));
    if (fails) throw Error("the logits are not finite");
    return rows.size() > reply.size() ? Tokens() : Tokens{reply[rows.size() - 1]};
  }

  void finish(const JobReport& given) override { report = given; }

  Tokens prompt;
  Tokens reply;
  Output wanted;
  bool ready = true;
  bool fails = false;
  std::vector<std::vector<float>> rows;
  std::optional<JobReport> report;
};

// A history of messages.
struct History {
  void add(const Tokens& message) {
    if (!prompt.tokens.empty()) prompt.boundaries.push_back(prompt.tokens.size());
    prompt.tokens = joined(prompt.tokens, message);
  }
  History with(const Tokens& message) const {
    History longer = *this;
    longer.add(message);
    return longer;
  }
  uint32_t size() const { return prompt.tokens.size(); }

  Prompt prompt;
};

class BatcherTest : public BackendTest {
 protected:
  void TearDown() override {
    batcher_.reset();
    folder_.reset();
    EXPECT_EQ(engine_->free_pages(), engine_->capacity().pages);
    EXPECT_EQ(engine_->free_slots(), engine_->capacity().slots);
    fs::remove_all(path_);
  }

  // The pool holds one context and no more.
  void load(Kind kind, uint32_t sequences, uint64_t ram_bytes, double turn_seconds = kNoTurnEnds) {
    batcher_.reset();
    engine_.reset();
    cold_.reset();
    plan_ = SmallModel::plan(kind);
    Workload workload{.context = {kContext, true}, .rows = {48, true}, .precision = Precision::Exact};
    cold_.emplace(*cpu_, plan_, plan_memory(*cpu_, plan_, workload));
    workload.sequences = sequences;
    workload.shares_pages = true;
    workload.cache_bytes = 0;
    engine_.emplace(*backend_, plan_, plan_memory(*backend_, plan_, workload));
    engine_->store().program.poison();
    batcher_.emplace(*engine_, CacheLimits{ram_bytes}, nullptr, Speculation(), turn_seconds);
  }

  void restart(uint64_t disk_bytes, std::string_view model = "one") {
    while (batcher_->cache().tidy() != StateTiers::Chores::Done) continue;
    batcher_.reset();
    folder_.reset();
    engine_->store().program.poison();
    folder_.emplace(path_, Digest().then(model), [this](std::string_view) { ++complaints_; });
    batcher_.emplace(*engine_, CacheLimits{0, disk_bytes, &*folder_});
  }

  std::shared_ptr<Recital> add(const Prompt& prompt, uint32_t reply_tokens = 2) {
    const auto job = std::make_shared<Recital>(prompt.tokens, random_tokens(reply_tokens, ++seed_));
    batcher_->add(job, prompt);
    return job;
  }

  void run() {
    while (!batcher_->idle()) batcher_->step();
  }

  // Returns how many tokens came from the cache.
  uint32_t ask(const Prompt& prompt) {
    const uint64_t before = batcher_->counts().computed_tokens;
    const auto job = add(prompt);
    run();
    expect_as_cold(*job);
    EXPECT_EQ(batcher_->counts().computed_tokens - before, prompt.tokens.size() - job->report->cached_tokens);
    return job->report->cached_tokens;
  }

  void expect_as_cold(const Recital& job) {
    if (job.report->status == Status::Done) {
      ASSERT_EQ(job.rows.size(), job.reply.size() + 1);
    }
    const Tokens all = joined(job.prompt, job.reply);
    Sequence sequence = cold_->new_sequence();
    prefill(*cold_, sequence, std::span(all).first(job.prompt.size() - 1));
    std::vector<float> expected(kSmallVocabulary);
    for (const std::vector<float>& row : job.rows) {
      cold_->step({sequence, std::span(all).subspan(sequence.length(), 1), {Output{}}});
      cold_->read_logits(0, expected);
      ASSERT_LT(divergence(expected, row), 1e-5) << "at " << sequence.length();
    }
  }

  static double divergence(std::span<const float> p, std::span<const float> q) {
    double p_sum = 0, q_sum = 0, difference = 0;
    for (size_t i = 0; i < p.size(); ++i) {
      p_sum += std::exp(double{p[i]});
      q_sum += std::exp(double{q[i]});
      difference += std::exp(double{p[i]}) * (p[i] - q[i]);
    }
    return difference / p_sum + std::log(q_sum / p_sum);
  }

  Tokens fresh(uint32_t count) { return random_tokens(count, ++seed_); }

  uint64_t bytes_on_disk() const {
    uint64_t bytes = 0;
    for (const fs::directory_entry& file : fs::directory_iterator(path_)) bytes += file.file_size();
    return bytes;
  }

  std::unique_ptr<Backend> cpu_ = make_cpu_backend(1);
  Plan plan_;
  std::optional<Engine> engine_, cold_;
  fs::path path_ = fs::path(testing::TempDir()) / format_text("ridge-state-{}", std::random_device()());
  std::optional<StateFolder> folder_;
  std::optional<Batcher> batcher_;
  uint32_t seed_ = 0;
  std::atomic<int> complaints_ = 0;
};

// These test no kernel, so one quick back end is enough.
class CpuBatcherTest : public BatcherTest {};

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
    const auto lengthy = add({fresh(10)}, 150);
    while (!holder->report) batcher_->step();
    EXPECT_TRUE(brief->report);
    EXPECT_FALSE(lengthy->rows.empty());
    EXPECT_TRUE(large->rows.empty());

    const size_t written = lengthy->rows.size();
    while (large->rows.empty()) batcher_->step();
    EXPECT_EQ(lengthy->rows.size(), written);
    run();
    EXPECT_EQ(batcher_->counts().computed_tokens, 130 + 440 + 10 + 10);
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
    while (newcomer->rows.empty()) batcher_->step();
    EXPECT_FALSE(lengthy[0]->report || lengthy[1]->report);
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
    EXPECT_EQ(file.status().permissions(), fs::perms::owner_read | fs::perms::owner_write);
    const auto size = static_cast<std::streamoff>(file.file_size());
    if (size == 0) continue;
    for (const std::streamoff place : {std::streamoff{8}, std::streamoff{60}, size - 1}) {
      std::fstream stream(file.path(), std::ios::in | std::ios::out | std::ios::binary);
      const int byte = stream.seekg(place).get();
      stream.seekp(place).put(static_cast<char>(byte ^ 1)).flush();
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
