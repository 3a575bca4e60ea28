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

TEST(Scheduler, AJobCountsAsRunningFromBeforeItsFirstStepUntilItEnds) {
  const Plan plan = SmallModel::plan(SmallModel::Kind::Hybrid);
  const std::unique_ptr<Backend> cpu = make_cpu_backend(1);
  Engine engine(*cpu, plan, plan_memory(*cpu, plan, {.context = {64, true}}));
  Scheduler scheduler(engine, {});
  const auto job = std::make_shared<Onlooker>(scheduler);
  ASSERT_EQ(scheduler.submit(job, {{1, 2, 3}}), Scheduler::Admission::Accepted);
  scheduler.close(Scheduler::OpenJobs::Finish);

  EXPECT_EQ(job->before_reading, (RunningAndWaiting{1, 0}));
  EXPECT_EQ(job->at_first_token, (RunningAndWaiting{1, 0}));
  EXPECT_EQ(job->at_end, (RunningAndWaiting{0, 0}));
}

}  // namespace
}  // namespace ridge::test
