#include "engine/scheduler.h"

#include <gtest/gtest.h>

#include <array>

#include "engine/memory_plan.h"
#include "support/backends.h"
#include "support/small_model.h"

namespace ridge::test {
namespace {

using RunningAndWaiting = std::array<uint32_t, 2>;

// Notes what a client would be told at each point of a reply of one token.
class Onlooker final : public Job {
 public:
  explicit Onlooker(const Scheduler& scheduler) : scheduler_(scheduler) {}

  Output request() override {
    before_reading = look();
    return {};
  }

  std::vector<uint32_t> advance(const Candidates& /*candidates*/, const Sampler::ReadLogits& /*read_logits*/) override {
    at_first_token = look();
    return {};
  }

  void finish(const JobReport& /*report*/) override { at_end = look(); }

  std::optional<RunningAndWaiting> before_reading, at_first_token, at_end;

 private:
  RunningAndWaiting look() const {
    const WorkCounts counts = scheduler_.status().counts;
    return {counts.running, counts.waiting};
  }

  const Scheduler& scheduler_;
};

class SchedulerTest : public testing::Test {
 protected:
  static constexpr std::chrono::seconds kAmpleTime{600};

  Plan plan_ = SmallModel::plan(SmallModel::Kind::Hybrid);
  std::unique_ptr<Backend> cpu_ = make_cpu_backend(1);
  Engine engine_{*cpu_, plan_, plan_memory(*cpu_, plan_, {.context = {64, true}})};
  Scheduler scheduler_{engine_, {.queue = 1}};
};

TEST_F(SchedulerTest, APlaceCountsAgainstTheQueueUntilItIsDropped) {
  std::shared_ptr<QueuePlace> first = scheduler_.reserve();
  const std::shared_ptr<QueuePlace> second = scheduler_.reserve();
  ASSERT_TRUE(first && second);
  EXPECT_EQ(scheduler_.status().counts.waiting, 2);
  EXPECT_FALSE(scheduler_.reserve());
  first.reset();
  EXPECT_TRUE(scheduler_.reserve());
}

TEST_F(SchedulerTest, ClosingWaitsForARequestThatIsStillBeingTokenized) {
  const std::shared_ptr<QueuePlace> place = scheduler_.reserve();
  const auto job = std::make_shared<Onlooker>(scheduler_);
  {
    const std::jthread closer([this] { scheduler_.close(kAmpleTime); });
    while (scheduler_.status().state == Scheduler::State::Serving) std::this_thread::yield();
    EXPECT_FALSE(scheduler_.reserve());
    EXPECT_TRUE(scheduler_.submit(*place, job, {{1, 2, 3}}));
  }
  EXPECT_TRUE(job->at_first_token);
}

TEST_F(SchedulerTest, AfterTheDeadlineAPlaceIsOfNoUse) {
  const std::shared_ptr<QueuePlace> place = scheduler_.reserve();
  scheduler_.close(std::chrono::seconds(0));
  EXPECT_FALSE(scheduler_.submit(*place, std::make_shared<Onlooker>(scheduler_), {{1, 2, 3}}));
}

TEST_F(SchedulerTest, AJobCountsAsRunningFromBeforeItsFirstStepUntilItEnds) {
  const auto job = std::make_shared<Onlooker>(scheduler_);
  ASSERT_TRUE(scheduler_.submit(*scheduler_.reserve(), job, {{1, 2, 3}}));
  scheduler_.close(kAmpleTime);

  EXPECT_EQ(job->before_reading, (RunningAndWaiting{1, 0}));
  EXPECT_EQ(job->at_first_token, (RunningAndWaiting{1, 0}));
  EXPECT_EQ(job->at_end, (RunningAndWaiting{0, 0}));
}

}  // namespace
}  // namespace ridge::test
