// How uncached experts are shared between PCIe and the CPU, and how their costs are learnt.

#include "backend/gpu/offload/miss_plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "backend/gpu/offload/host_budget.h"

namespace ridge::gpu {
namespace {

Shelf shelf_of(uint32_t experts, uint32_t first, uint32_t end) {
  std::vector<uint32_t> held(end - first);
  std::iota(held.begin(), held.end(), first);
  return {experts, held};
}

// A layer without a cache, on a machine whose true costs the planner does not know.
struct Machine {
  std::vector<uint32_t> tokens;
  uint32_t pinned = 0;
  ExpertWork truth;

  // The seconds of a turn.
  double run(ExpertCosts& costs) const {
    const auto experts = static_cast<uint32_t>(tokens.size());
    const std::vector<float> scores(experts, 1);
    const MissPlan plan =
        plan_misses({tokens, std::vector<uint32_t>(experts)},
                    {Shelf(experts, {}), shelf_of(experts, 0, experts), pinned, scores}, costs, true, {});
    EXPECT_EQ(plan.uploads.size() + plan.on_cpu.size(), experts);
    const MissTimes taken = ExpertCosts{truth}.times_of(plan.work);
    costs.learn(plan.work, taken.stage, taken.cpu,
                taken.pcie > taken.host() ? std::optional(taken.pcie) : std::nullopt);
    return std::max(taken.pcie, taken.host());
  }

  // Their mean, once it has had time to learn.
  double settle(const ExpertWork& first_guess) const {
    ExpertCosts costs{first_guess};
    for (int turn = 0; turn < 1000; ++turn) run(costs);
    double seconds = 0;
    for (int turn = 0; turn < 300; ++turn) seconds += run(costs) / 300;
    return seconds;
  }
};

TEST(MissPlan, TheShareThatIsUploadedFollowsTheSpeedsOfTheLinkAndTheCpu) {
  const Shelf cache = shelf_of(12, 0, 4);
  const Shelf ram = shelf_of(12, 0, 12);
  const std::vector<float> scores(12, 1);
  const Demand demand{{0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 0, 0}, std::vector<uint32_t>(12)};
  const auto uploads = [&](double copy, bool streams) {
    const MissPlan plan = plan_misses(demand, {cache, ram, 12, scores}, {{.copy = copy, .cpu = 1}}, streams, {});
    EXPECT_EQ(plan.uploads.size() + plan.on_cpu.size(), 6);
    return plan.uploads.size();
  };
  EXPECT_EQ(uploads(10, false), 0);
  EXPECT_EQ(uploads(2, false), 2);
  EXPECT_EQ(uploads(1, false), 3);
  EXPECT_EQ(uploads(0.01, false), 4);  // the cache has no more room
  EXPECT_EQ(uploads(0.01, true), 6);
}

TEST(MissPlan, AWayThatWasMeasuredFarTooSlowGetsItsShareAllTheSame) {
  const Machine machine{std::vector<uint32_t>(30, 1), 30, {.copy = 1, .cpu = 2}};
  constexpr double kBest = 20;
  EXPECT_LT(machine.settle({.copy = 1, .cpu = 200}), 1.07 * kBest);
  EXPECT_LT(machine.settle({.copy = 100, .cpu = 2}), 1.07 * kBest);
  EXPECT_LT(machine.settle({.copy = 0.01, .cpu = 2}), 1.07 * kBest);
}

TEST(MissPlan, LearnsWhetherStagingOrComputingIsQuickerAndSpendsLittleOnTheOther) {
  for (const double stage : {0.2, 5.0}) {
    const Machine machine{std::vector<uint32_t>(32, 1), 0, {.copy = 0.01, .stage = stage, .cpu = 1}};
    // The slower way was measured as the quicker.
    EXPECT_LT(machine.settle({.copy = 0.01, .stage = 1 / stage, .cpu = 1}), 1.03 * 32 * std::min(stage, 1.0));
  }
}

TEST(MissPlan, TheCpuTakesTheExpertsWithFewTokens) {
  Machine machine{std::vector<uint32_t>(64, 41), 0, {.copy = 0.01, .stage = 1, .cpu = 0.3, .cpu_per_token = 0.1}};
  std::fill_n(machine.tokens.begin(), 32, 3);
  constexpr double kBest = 32 * 1 + 32 * 0.5;
  EXPECT_LT(machine.settle({.copy = 0.01, .stage = 1, .cpu = 3, .cpu_per_token = 1}), 1.03 * kBest);
}

TEST(MissPlan, OnlyAnExpertThatRamHoldsLeavesTheCacheUnlessTheFileIsReadAnyway) {
  const Shelf cache = shelf_of(4, 0, 2);
  const std::array scores{0.0F, 1.0F, 100.0F, 0.0F};
  const auto slot_taken = [&](const Shelf& ram, bool swaps = true) {
    const MissPlan plan =
        plan_misses({{0, 0, 1, 0}, {0, 0, 0, 0}}, {cache, ram, 0, scores, swaps}, {{.cpu = 1}}, false, {});
    return plan.uploads.empty() ? std::nullopt : plan.uploads[0].slot;
  };
  EXPECT_EQ(slot_taken(shelf_of(4, 0, 4)), 0U);
  EXPECT_EQ(slot_taken(shelf_of(4, 1, 4)), 1U);
  EXPECT_EQ(slot_taken(shelf_of(4, 2, 4)), std::nullopt);
  EXPECT_EQ(slot_taken(shelf_of(4, 3, 4)), 0U);
  EXPECT_EQ(slot_taken(shelf_of(4, 0, 4), false), std::nullopt);
}

TEST(HostBudget, TheCachedExpertsGetOnlyWhatTheUncachedLeave) {
  const OffloadedBytes experts{.uncached = 600, .cached = 400, .largest = 10};
  const auto shares = [&](uint64_t host_bytes) {
    const HostBudget budget = HostBudget::of(experts, host_bytes, 150);
    return std::array{budget.uncached, budget.cached, budget.pinned};
  };
  EXPECT_EQ(shares(5000), (std::array{1.0, 1.0, 0.15}));
  EXPECT_EQ(shares(750), (std::array{1.0, 0.375, 0.2}));
  EXPECT_EQ(shares(150), (std::array{0.25, 0.0, 1.0}));
}

}  // namespace
}  // namespace ridge::gpu
