// Where barriers and the ends of jobs fall between dispatches.

#include "backend/gpu/runtime/commands.h"

#include "gpu/fake_device.h"

namespace ridge::test {
namespace {

gpu::Dispatch kernel(std::string_view name, gpu::BufferId read, gpu::BufferId written, double operations = 0) {
  return {.pipeline = {name}, .bindings = {{read, false}, {written, true}}, .operations = operations};
}

class Barriers : public testing::Test {
 protected:
  Script script_of(const gpu::Dispatches& dispatches, bool timed = false) {
    executor_.run(gpu::Commands(executor_, dispatches, {}, timed).recording(), gpu::Work::Kernels);
    return log_.submitted.back();
  }

  DeviceLog log_;
  FakeDevice device_{log_};
  gpu::Executor executor_{device_, {}};
};

TEST_F(Barriers, NoneStandsBetweenReadersOfOneBuffer) {
  EXPECT_EQ(script_of({kernel("a", 0, 1), kernel("b", 0, 2), kernel("c", 0, 3)}), (Script{"a", "b", "c"}));
}

TEST_F(Barriers, OneStandsWhereEitherSideWrites) {
  const Script apart{"a", "|", "b"};
  EXPECT_EQ(script_of({kernel("a", 0, 1), kernel("b", 1, 2)}), apart);
  EXPECT_EQ(script_of({kernel("a", 0, 1), kernel("b", 2, 0)}), apart);
  EXPECT_EQ(script_of({kernel("a", 0, 1), kernel("b", 2, 1)}), apart);
}

TEST_F(Barriers, EachCoversAllSinceTheLast) {
  EXPECT_EQ(script_of({kernel("a", 0, 1), kernel("b", 0, 2), kernel("c", 1, 3), kernel("d", 2, 4), kernel("e", 3, 5)}),
            (Script{"a", "b", "|", "c", "d", "|", "e"}));
  EXPECT_EQ(log_.before_barriers, (std::vector<Script>{{"a", "b"}, {"c", "d"}}));
}

TEST_F(Barriers, TimedDispatchesRunOneAtATime) {
  EXPECT_EQ(script_of({kernel("a", 0, 1), kernel("b", 0, 2)}, true), (Script{"a", "|", "b"}));
}

TEST_F(Barriers, DependenciesOutlastTheEndOfAJob) {
  constexpr double kMostOfAJob = 1.5e11;
  EXPECT_EQ(script_of({kernel("a", 0, 1, kMostOfAJob), kernel("b", 0, 2, kMostOfAJob), kernel("c", 1, 3)}),
            (Script{"a", "/", "b", "|", "c"}));
}

}  // namespace
}  // namespace ridge::test
