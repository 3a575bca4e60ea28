// Batches that are on several devices at once: their results, their time by a simulated clock, and a lost device.

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>

#include "batcher_fixture.h"
#include "engine/scheduler.h"
#include "support/joined_backend.h"

namespace ridge::test {
namespace {

using BeforeBatch = std::function<void(size_t device, const Batch& batch)>;

class WatchedProgram final : public BlockingProgram {
 public:
  WatchedProgram(std::unique_ptr<Program> inner, std::function<void(const Batch&)> before)
      : inner_(std::move(inner)), before_(std::move(before)) {}

  std::vector<KernelTime> run_timed(const Batch& batch) override { return inner_->run_timed(batch); }
  void read(Slice slice, uint32_t row, std::span<float> values) override { inner_->read(slice, row, values); }
  void write(Slice slice, uint32_t row, std::span<const float> values) override { inner_->write(slice, row, values); }
  void copy_slot(uint32_t from, uint32_t to) override { inner_->copy_slot(from, to); }
  void copy_page(uint32_t from, uint32_t to) override { inner_->copy_page(from, to); }
  size_t state_bytes(StatePart part) const override { return inner_->state_bytes(part); }
  void read_state(StatePart part, uint32_t at, std::byte* bytes) override { inner_->read_state(part, at, bytes); }
  void write_state(StatePart part, uint32_t at, const std::byte* from) override { inner_->write_state(part, at, from); }
  void poison() override { inner_->poison(); }

 private:
  std::vector<Candidates> execute(const Batch& batch) override {
    before_(batch);
    return inner_->run(batch);
  }

  std::unique_ptr<Program> inner_;
  std::function<void(const Batch&)> before_;
};

// One of the devices of a test, or with `later` ones, all of them. Each but the last has one layer.
class TestDevice final : public Backend {
 public:
  TestDevice(size_t index, size_t later, const BeforeBatch& before) : index_(index), before_(before) {
    for (size_t i = 0; later > 0 && i <= later; ++i) parts_.push_back(std::make_unique<TestDevice>(i, 0, before));
  }

  DeviceInfo device() const override { return cpu_->device(); }
  std::vector<VariantInfo> variants(const Op& op) const override { return cpu_->variants(op); }
  MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const override {
    return cpu_->memory_need(plan, options);
  }

  std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) override {
    if (parts_.empty())
      return std::make_unique<WatchedProgram>(cpu_->load(plan, options), std::bind_front(before_, index_));
    std::vector<uint32_t> cuts;
    std::vector<Backend*> backends;
    for (const auto& part : parts_) {
      if (!backends.empty()) cuts.push_back(backends.size());
      backends.push_back(part.get());
    }
    return load_cut(plan, cuts, backends, options);
  }

 private:
  size_t index_;
  BeforeBatch before_;
  std::unique_ptr<Backend> cpu_ = make_cpu_backend(1);
  std::vector<std::unique_ptr<TestDevice>> parts_;
};

std::unique_ptr<Backend> make_devices(size_t count, const BeforeBatch& before = [](size_t, const Batch&) {}) {
  return std::make_unique<TestDevice>(0, count - 1, before);
}

// Every batch takes a device one tick. The clock moves on once each device is busy or can have no batch, so the
// threads' real speed does not count. If the code under test never gives a free device its batch, it moves on anyway.
class SimulatedClock {
 public:
  SimulatedClock(size_t devices, uint32_t batches) : batches_(batches), begun_(devices), ended_(devices) {}

  void run_batch(size_t device) {
    std::unique_lock lock(mutex_);
    ++begun_[device];
    while (ended_[device] < begun_[device]) {
      const auto is_due = [&] { return ended_[device] == begun_[device] || all_that_can_are_busy(); };
      if (!changed_.wait_for(lock, patience_, is_due)) patience_ = {};
      if (ended_[device] == begun_[device]) return;
      ended_ = begun_;
      ++ticks_;
      changed_.notify_all();
    }
  }

  // Of the time that the devices would take in turn.
  double share_taken() const {
    for (const uint32_t count : ended_) EXPECT_EQ(count, batches_);
    return 1.0 * ticks_ / (batches_ * ended_.size());
  }

 private:
  bool all_that_can_are_busy() const {
    for (size_t i = 0; i < begun_.size(); ++i) {
      const uint32_t ready = i > 0 ? ended_[i - 1] : std::min<uint32_t>(batches_, ended_.back() + ended_.size());
      if (begun_[i] == ended_[i] && begun_[i] < ready) return false;
    }
    return true;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::chrono::seconds patience_{30};
  uint32_t batches_;
  uint32_t ticks_ = 0;
  std::vector<uint32_t> begun_;
  std::vector<uint32_t> ended_;
};

class PipelineTest : public BatcherTest {
 protected:
  static constexpr uint32_t kRows = 48;

  void load_on(size_t devices, uint32_t sequences) {
    batcher_.reset();
    engine_.reset();
    clock_.reset();
    backend_ = make_devices(devices, [this](size_t device, const Batch& /*batch*/) {
      if (clock_) clock_->run_batch(device);
    });
    load(Kind::Hybrid, sequences, kPlenty);
  }

  // Writes so many tokens of each job's reply after its prompt, in groups.
  uint64_t write_in_groups(std::deque<Recital>& jobs, const std::function<void()>& before) {
    Speculator speculator(*engine_, {});
    std::deque<Sequence> sequences;
    std::deque<Drafter> drafters;
    std::vector<Writer> writers;
    for (Recital& job : jobs) {
      prefill(*engine_, sequences.emplace_back(engine_->new_sequence()),
              std::span(job.prompt).first(job.prompt.size() - 1));
      const auto draw = [&job](const Candidates& found, const Sampler::ReadLogits& read_logits) {
        const Tokens next = job.advance(found, read_logits);
        return next.empty() ? std::nullopt : std::optional(next[0]);
      };
      writers.push_back({sequences.back(), drafters.emplace_back(speculator.new_drafter()), job.prompt.back(), Output{},
                         draw, [] { return Output{}; }});
      job.report.emplace();
    }
    before();
    return speculator.step_in_groups(writers, {}, [] { return true; });
  }

  std::optional<SimulatedClock> clock_;
};

TEST_P(PipelineTest, ALongPromptKeepsEveryDeviceBusyThoughItLeavesSnapshots) {
  constexpr uint32_t kChunks = 10;
  for (const auto& [devices, most] : {std::pair(2, 0.6), {3, 0.45}}) {
    load_on(devices, 1);
    batcher_.emplace(*engine_, CacheLimits{kPlenty}, nullptr, Speculation(), kNoTurnEnds, false);
    const Prompt prompt{.tokens = fresh(kChunks * kRows), .boundaries = {4 * kRows, 9 * kRows}};
    clock_.emplace(devices, kChunks);
    const auto job = add(prompt, 0);
    run();
    EXPECT_LE(clock_->share_taken(), most);
    clock_.reset();
    expect_as_cold(*job);
    EXPECT_EQ(ask({joined({prompt.tokens.begin(), prompt.tokens.begin() + 9 * kRows}, fresh(5))}), 9 * kRows);
  }
}

TEST_P(PipelineTest, GroupsOfRepliesKeepEveryDeviceBusy) {
  constexpr uint32_t kPasses = 10;
  for (const auto& [devices, most] : {std::pair(2, 0.6), {3, 0.45}}) {
    load_on(devices, 4);
    std::deque<Recital> jobs;
    for (uint32_t i = 0; i < 4; ++i) jobs.emplace_back(fresh(57 + i), fresh(kPasses - 1));
    EXPECT_EQ(write_in_groups(jobs, [&, count = devices] { clock_.emplace(count, count * kPasses); }), 4 * kPasses);
    EXPECT_LE(clock_->share_taken(), most);
    for (const Recital& job : jobs) expect_as_cold(job);
  }
}

TEST_P(PipelineTest, GroupsStopWhenThePagesRunOut) {
  load_on(2, 2);
  std::deque<Recital> jobs;
  const uint32_t length = engine_->capacity().pages / 2 * kPageTokens - 3;
  for (uint32_t i = 0; i < 2; ++i) jobs.emplace_back(fresh(length), fresh(20));
  EXPECT_EQ(write_in_groups(jobs, [] {}), 8U);
  for (const Recital& job : jobs) expect_as_cold(job);
}

TEST_P(PipelineTest, RepliesThatPauseEachOtherSeeTheLogitsOfAColdRun) {
  load_on(3, 4);
  std::vector<std::shared_ptr<Recital>> jobs;
  jobs.reserve(6);
  for (uint32_t i = 0; i < 6; ++i) jobs.push_back(add({fresh(50 + 7 * i)}, 200 + 9 * i));
  run();
  EXPECT_GT(batcher_->counts().pauses, 0U);
  for (const auto& job : jobs) {
    EXPECT_EQ(job->report->status, Status::Done);
    expect_as_cold(*job);
  }
}

INSTANTIATE_TEST_SUITE_P(, PipelineTest, testing::Values(BackendCase{"cpu", [] { return make_devices(2); }}),
                         testing::PrintToStringParamName());

TEST(LostDevice, FailsEveryOpenRequestWhereverAndWheneverItIsLost) {
  const Plan plan = SmallModel::plan(SmallModel::Kind::Hybrid);
  for (size_t lost = 0; lost < 3; ++lost) {
    // In a prompt that fills the pipeline, at its end, in a step of all replies, and in one of groups.
    for (const uint32_t batches : {0, 2, 5, 12, 34, 35}) {
      SCOPED_TRACE(format_text("device {} after {} batches", lost, batches));
      uint32_t seen = 0;
      std::promise<void> submitted;
      const std::shared_future<void> all_are_open = submitted.get_future().share();
      const auto devices = make_devices(3, [&](size_t device, const Batch& /*batch*/) {
        std::shared_future(all_are_open).wait();
        if (device == lost && seen++ >= batches) throw DeviceLost("the GPU stopped responding");
      });
      Engine engine(
          *devices, plan,
          plan_memory(*devices, plan, {.context = {kContext, true}, .rows = {32, true}, .sequences = 2, .outputs = 2}));
      std::promise<void> failed;
      Scheduler scheduler(engine, {.queue = 2, .on_failure = [&] { failed.set_value(); }});
      std::vector<std::shared_ptr<Recital>> jobs;
      for (uint32_t i = 0; i < 3; ++i) {
        jobs.push_back(std::make_shared<Recital>(random_tokens(130, i), random_tokens(200, i)));
        EXPECT_TRUE(scheduler.submit(*scheduler.reserve(), jobs.back(), {jobs.back()->prompt}));
      }
      submitted.set_value();
      failed.get_future().wait();
      for (const auto& job : jobs) {
        EXPECT_EQ(job->report->status, Status::Failed);
        EXPECT_EQ(job->report->failure.text(plain_name), "the GPU stopped responding");
      }
      EXPECT_FALSE(scheduler.reserve());
    }
  }
}

// The share of the time that goes to groups, if a token takes so long each way.
double share_in_groups(Grouping& grouping, double together, double in_groups) {
  double seconds = 0, grouped = 0;
  while (seconds < 100) {
    const bool groups = grouping.prefers_groups(4);
    const uint64_t tokens = groups ? 32 : 4;
    const double taken = tokens * (groups ? in_groups : together);
    grouping.note(4, groups, tokens, taken);
    seconds += taken;
    grouped += groups ? taken : 0;
  }
  return grouped / seconds;
}

TEST(Grouping, FollowsWhicheverWayIsFasterNow) {
  Grouping grouping;
  EXPECT_LT(share_in_groups(grouping, 0.005, 0.007), 0.05);
  EXPECT_GT(share_in_groups(grouping, 0.01, 0.007), 0.95);
  EXPECT_GT(share_in_groups(grouping, 0.01, 0.004), 0.95);
  EXPECT_LT(share_in_groups(grouping, 0.003, 0.004), 0.25);
  EXPECT_LT(share_in_groups(grouping, 0.003, 0.004), 0.05);
}

}  // namespace
}  // namespace ridge::test
