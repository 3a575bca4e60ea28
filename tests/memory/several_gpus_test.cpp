// How a model's layers are divided among mock Radeons.

#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "mock_radeon.h"

namespace ridge::test {
namespace {

using Layers = std::vector<size_t>;

struct Card {
  uint64_t vram = 0;
  double speed = 1;
};

class Cards {
 public:
  Cards(std::initializer_list<Card> cards) : cards_(cards) {
    for (const Card& card : cards) radeons_.emplace_back(card_heaps(card.vram));
  }

  std::vector<DevicePlan> plan(const Plan& model, Workload workload) {
    for (size_t i = 0; i + 1 < cards_.size(); ++i) workload.earlier_gpus.push_back({&radeons_[i], {}, cards_[i].speed});
    workload.speed = cards_.back().speed;
    return plan_devices(radeons_.back(), model, workload);
  }

  Layers layers(const Plan& model, const Workload& workload = {.context = {4096, true}}) {
    Layers counts;
    for (const DevicePlan& part : plan(model, workload)) counts.push_back(part.stage.plan.layers.size());
    return counts;
  }

 private:
  std::vector<Card> cards_;
  std::deque<MockRadeon> radeons_;
};

// 12 layers with 460 MiB of experts each.
Plan layers_of_experts() {
  using enum WeightType;
  PlanBuilder builder;
  const Slice x = builder.embed({Q4_K, 1024, 2048});
  const std::vector<Expert> experts(256, {{Q4_K, 512, 2048}, {Q4_K, 512, 2048}, {Q5_K, 2048, 512}});
  for (uint32_t layer = 0; layer < 12; ++layer) {
    builder.begin_layer();
    builder.add_mixture({x, Norm{std::vector<float>(2048)}, {F32, 256, 2048}, experts, 8, 0, true, x});
  }
  builder.pick(builder.gather(x));
  return std::move(builder).finish();
}

// The output head weighs as much as 4.7 of the 32 layers.
TEST(SeveralGpus, WithRoomToSpareTheWorkGoesBySpeed) {
  const Plan plan = shapes_of_9b();
  EXPECT_EQ((Cards{{16 * kGiB}, {8 * kGiB}}.layers(plan)), (Layers{18, 14}));
  EXPECT_EQ((Cards{{16 * kGiB, 600}, {16 * kGiB, 900}}.layers(plan)), (Layers{15, 17}));
  EXPECT_EQ((Cards{{8 * kGiB}, {8 * kGiB}, {8 * kGiB}}.layers(plan)), (Layers{12, 12, 8}));
}

TEST(SeveralGpus, ASlowDeviceTakesOnlyWhatTheFastOneCannotHold) {
  const Plan plan = shapes_of_9b();
  EXPECT_EQ((Cards{{96 * kGiB, 250}, {16 * kGiB, 900}}.layers(plan)), (Layers{0, 32}));

  const Workload workload{.context = {4096, true}, .rows = {512, true}};
  const size_t most = remedies_for(MockRadeon(card_heaps(3 * kGiB)), plan, workload).gpu_layers.value();
  EXPECT_EQ((Cards{{96 * kGiB, 250}, {3 * kGiB, 900}}.layers(plan, workload)), (Layers{32 - most, most}));
}

TEST(SeveralGpus, TheContextIsTheLongestThatAnyCutAllows) {
  const Plan plan = shapes_of_9b(8);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 4; ++round) {
    const std::array<uint64_t, 2> sizes{(1400 + random() % 700) * kMiB, (1500 + random() % 700) * kMiB};
    Workload workload{.context = {1 << 20, false, 1 << 20}, .rows = {256, true}};
    const std::vector<DevicePlan> parts = Cards{{sizes[0]}, {sizes[1]}}.plan(plan, workload);
    for (const DevicePlan& part : parts) EXPECT_LE(part.memory.total() + part.memory.headroom, part.memory.allowed);
    EXPECT_EQ(parts[0].stage.plan.ops.size() + parts[1].stage.plan.ops.size(), plan.ops.size());

    workload.context = {parts[1].options.capacity.context + kPageTokens, true};
    workload.precision = parts[1].options.precision;
    for (uint32_t cut = 1; cut <= 8; ++cut) {
      const std::string first = refusal(MockRadeon(card_heaps(sizes[0])), stage_between(plan, 0, cut).plan, workload);
      const std::string last =
          refusal(MockRadeon(card_heaps(sizes[1])), stage_between(plan, cut, kEndOfPlan).plan, workload);
      EXPECT_NE(first + last, "") << "cut " << cut << " of round " << round;
    }
  }
}

TEST(SeveralGpus, ARefusalCountsAllOfThemAndItsContextFits) {
  const Plan plan = shapes_of_9b(8);
  Cards cards{{kGiB}, {3 * kGiB / 2}};
  try {
    cards.plan(plan, {.context = {200000, true}, .rows = {256, true}});
    ADD_FAILURE();
  } catch (const DoesNotFit& error) {
    EXPECT_NE(std::string(error.what()).find("but Radeon and Radeon can spare 2.3 GiB"), std::string::npos)
        << error.what();
    EXPECT_NO_THROW(cards.plan(plan, {.context = {error.misfit.remedies.context.value(), true}, .rows = {256, true}}));
  }
}

TEST(SeveralGpus, TheTowerIsOnTheLastAndTheCpuHasTheFirstLayers) {
  const Workload workload{.context = {4096, true}, .gpu_layers = 20, .tower_bytes = kGiB};
  const Plan plan = shapes_of_9b();
  const std::vector<DevicePlan> parts = Cards{{8 * kGiB}, {8 * kGiB}}.plan(plan, workload);
  EXPECT_EQ(std::pair(parts[0].memory.tower, parts[1].memory.tower), std::pair(uint64_t{0}, kGiB));
  EXPECT_EQ(parts[0].stage.first_op, plan.layers[12]);
}

TEST(SeveralGpus, ExpertsStayOnTheDevicesIfTheyCanAndOtherwiseGoByMemory) {
  const Plan plan = layers_of_experts();
  const Workload workload{.context = {4096, true}, .rows = {256, true}};
  EXPECT_EQ((Cards{{8 * kGiB}, {8 * kGiB}}.layers(plan, workload)), (Layers{6, 6}));
  EXPECT_EQ((Cards{{8 * kGiB}, {9 * kGiB / 4}}.layers(plan, workload)), (Layers{8, 4}));
  EXPECT_EQ((Cards{{3 * kGiB}, {kGiB}}.layers(plan, workload)), (Layers{9, 3}));
}

TEST(SeveralGpus, TheLayersWhoseExpertsTheCpuHasCountFromTheFirstDevice) {
  const Workload workload{.context = {4096, true}, .offload = {.cpu_layers = 8}};
  const std::vector<DevicePlan> parts = Cards{{8 * kGiB}, {8 * kGiB}}.plan(layers_of_experts(), workload);
  ASSERT_EQ(parts[0].stage.plan.layers.size(), 6U);
  EXPECT_EQ(parts[0].options.offload.cpu_layers, 8U);
  EXPECT_EQ(parts[1].options.offload.cpu_layers, 2U);
}

}  // namespace
}  // namespace ridge::test
