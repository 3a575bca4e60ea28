// The memory plan on mocked Radeons.

#include <gtest/gtest.h>

#include "engine/memory_plan.h"
#include "graph/kv_modes.h"
#include "memory/mock_radeon.h"
#include "runtime/expert_ram.h"
#include "runtime/tower_fitting.h"

namespace ridge::test {
namespace {

constexpr uint32_t kTrained = 262144;

uint32_t default_context_on(uint64_t vram, const Plan& plan, const Workload& workload = {.context = {kTrained}}) {
  return plan_memory(MockRadeon(card_heaps(vram)), plan, workload).capacity.context;
}

TEST(Fitting, EverythingIsCountedAndTheDesktopKeepsRoom) {
  const MockRadeon card(card_heaps(16 * kGiB));
  const MemoryReport report = planned(card, shapes_of_9b(), {.context = {131072, true}});
  EXPECT_EQ(report.kv, 4 * kGiB);
  EXPECT_NEAR(report.recurrent, 50 * kMiB, 2 * kMiB);
  EXPECT_NEAR(report.weights, 4.7 * kGiB, 0.05 * kGiB);
  EXPECT_GT(report.scratch, 2048 * 12288 * sizeof(float));
  EXPECT_EQ(report.headroom, 512 * kMiB);
  EXPECT_LE(report.total() + report.headroom, 16 * kGiB);
}

TEST(Fitting, WhatALimitLeavesOverBuysSpeed) {
  const MockRadeon card(card_heaps(24 * kGiB));
  const MemoryReport report = planned(card, shapes_of_9b(), {.context = {131072, true}, .memory_limit = 12 * kGiB});
  EXPECT_GT(report.for_speed, 2 * kGiB);
  EXPECT_GT(report.headroom, 0U);
  EXPECT_LE(report.total() + report.headroom, 12 * kGiB);
  EXPECT_GT(report.total() + report.headroom, 12 * kGiB - 128 * kMiB);
}

TEST(Fitting, NeitherADefaultContextNorADefaultCacheDisplacesExpertsThatFit) {
  const Plan plan = shapes_of_experts();
  const MockRadeon card(card_heaps(20 * kGiB));
  LoadOptions options = plan_memory(card, plan, {.context = {kTrained}, .sequences = 4, .shares_pages = true});
  EXPECT_GT(options.capacity.context, 32768U);
  EXPECT_LT(options.capacity.context, 65536U);
  options.offload.cpu_layers = 0;
  EXPECT_LE(card.memory_need(plan, options).total(), options.memory_limit);
  EXPECT_EQ(default_context_on(12 * kGiB, plan), 65536U);
}

TEST(Fitting, RamForExpertsIsCountedAndADefaultContextYieldsToIt) {
  const Plan plan = shapes_of_experts();
  MockRadeon card(card_heaps(20 * kGiB));
  const auto fit_in = [&](uint64_t ram, Wish context) {
    return fit_workload(card, nullptr, plan,
                        {.context = context, .memory_limit = 19 * kGiB, .offload = {.host_bytes = ram}});
  };
  const MemoryReport starved = fit_in(0, {65536, true}).memory;
  const uint64_t all_experts = uint64_t{37} * 256 * (2 * 589824 + 860160);
  EXPECT_EQ(starved.experts_want, all_experts + 256 * kMiB);
  EXPECT_NEAR(starved.experts_need, all_experts - starved.for_speed + 256 * kMiB, 1.0 * kGiB);
  EXPECT_EQ(starved.experts_lack(), starved.experts_need);

  const uint64_t enough_for_less = fit_in(0, {32768, true}).memory.experts_need;
  ASSERT_LT(enough_for_less, starved.experts_need);
  const Fit shortened = fit_in(enough_for_less, {kTrained});
  EXPECT_EQ(shortened.options.capacity.context, 32768U);
  EXPECT_EQ(shortened.memory.host_experts, enough_for_less);
  EXPECT_EQ(fit_in(enough_for_less - 1, {kTrained}).options.capacity.context, 65536U);
  EXPECT_GT(fit_in(enough_for_less, {65536, true}).memory.experts_lack(), 0U);
}

TEST(Fitting, EveryGpuGetsTheRamThatItsExpertsNeedBeforeAnyGetsMore) {
  std::array<DevicePlan, 2> devices;
  devices[0].memory = {.host_kv = 10, .experts_need = 100, .experts_want = 1000};
  devices[1].memory = {.experts_need = 300, .experts_want = 400};
  const auto shares = [&](uint64_t free_bytes) {
    share_expert_ram(devices, free_bytes, {.pinned_bytes = 50});
    return std::array{devices[0].memory.host_experts, devices[1].memory.host_experts};
  };
  EXPECT_EQ(shares(200), (std::array<uint64_t, 2>{50, 150}));
  EXPECT_EQ(shares(400), (std::array<uint64_t, 2>{100, 300}));
  EXPECT_EQ(shares(2000), (std::array<uint64_t, 2>{1000, 400}));
  EXPECT_EQ(devices[0].options.offload.pinned_bytes, 20U);
  EXPECT_EQ(devices[1].options.offload.pinned_bytes, 30U);
}

TEST(Fitting, TheRoomForATowerIsKeptFromTheContextButLentForSpeed) {
  const Plan plan = shapes_of_9b();
  const MockRadeon card(card_heaps(9 * kGiB));
  const Workload blind{.context = {kTrained}};
  Workload seeing = blind;
  seeing.tower_bytes = 2 * kGiB;
  const LoadOptions options = plan_memory(card, plan, seeing);
  const MemoryReport report = planned(card, plan, seeing);
  EXPECT_LT(options.capacity.context, plan_memory(card, plan, blind).capacity.context);
  EXPECT_EQ(report.tower, 2 * kGiB);
  EXPECT_LE(report.total() + report.headroom, 9 * kGiB);
  EXPECT_GT(card.memory_need(plan, options).for_speed, report.for_speed + kGiB);
  seeing.context = {65536, true};
  EXPECT_NE(refusal(card, plan, seeing).find("vision tower 2.0 GiB"), std::string::npos);
}

TEST(Fitting, ATowerDisplacesNoExpertBeforeItIsLoaded) {
  const Plan plan = shapes_of_experts();
  const MockRadeon card(card_heaps(20 * kGiB));
  for (const uint64_t tower : {64 * kMiB, 2 * kGiB}) {
    LoadOptions options = plan_memory(card, plan, {.context = {kTrained}, .shares_pages = true, .tower_bytes = tower});
    options.offload.cpu_layers = 0;
    EXPECT_LE(card.memory_need(plan, options).total() + (tower < kGiB ? tower : 0), options.memory_limit);
  }
}

TEST(Fitting, AFoundTowerLeavesThreeQuartersOfAnAgentsContext) {
  // Its activations take 1 GiB for the largest image, as much as 32,768 tokens of the model's context.
  PlanBuilder builder;
  builder.append(Activate{Activation::Gelu, builder.input(16384)});
  TowerWish wish{{.geometry = {.merge = 2, .most_tokens = 4096}, .plan = std::move(builder).finish()}};
  const Plan plan = shapes_of_9b();
  const Workload workload{.context = {kTrained}, .precision = Precision::Fast};
  MockRadeon card(card_heaps(7 * kGiB + 768 * kMiB));
  const Fit without = fit_workload(card, nullptr, plan, workload);
  ASSERT_EQ(without.options.capacity.context, 65536U);

  const FitWithTower found = fit_with_tower(card, nullptr, plan, workload, without, wish);
  EXPECT_GE(found.fit.options.capacity.context, 49152U);
  EXPECT_EQ(found.placed.tower.geometry.most_tokens, 2048U);
  wish.is_required = true;
  const FitWithTower named = fit_with_tower(card, nullptr, plan, workload, without, wish);
  EXPECT_LT(named.fit.options.capacity.context, 49152U);
  EXPECT_EQ(named.placed.tower.geometry.most_tokens, 4096U);
}

TEST(Fitting, ABatchHoldsAnImageThatIsReadAtOnce) {
  const MockRadeon card(card_heaps(16 * kGiB));
  Workload workload{.context = {8192}, .rows = {128}, .fewest_rows = 280};
  EXPECT_EQ(plan_memory(card, shapes_of_9b(), workload).capacity.rows, 280U);
  workload.rows.required = true;
  EXPECT_EQ(plan_memory(card, shapes_of_9b(), workload).capacity.rows, 128U);
}

TEST(Fitting, TheDefaultContextYieldsOnlyToSpeed) {
  const Plan plan = shapes_of_9b();
  EXPECT_EQ(default_context_on(24 * kGiB, plan), kTrained);
  EXPECT_EQ(default_context_on(12 * kGiB, plan), 65536U);
  EXPECT_GT(default_context_on(16 * kGiB, plan), 65536U);
  EXPECT_LT(default_context_on(16 * kGiB, plan), kTrained);
  EXPECT_LT(default_context_on(7 * kGiB, plan), 65536U);
  EXPECT_EQ(default_context_on(12 * kGiB, plan, {.context = {.size = kTrained, .needed = 100000}}), 100000U);

  // Exact arithmetic has no use for spare memory.
  Workload exact{.context = {kTrained}, .precision = Precision::Exact};
  const uint32_t largest = default_context_on(12 * kGiB, plan, exact);
  exact.rows = {2048, true};
  exact.context = {largest + kPageTokens, true};
  EXPECT_GT(largest, 131072U);
  EXPECT_NE(refusal(MockRadeon(card_heaps(12 * kGiB)), plan, exact), "");
}

TEST(Fitting, EachRemedyOfAMisfitFitsAndNoMilderOneDoes) {
  const MockRadeon card(card_heaps(8 * kGiB));
  const Plan plan = shapes_of_9b();
  const Workload wanted{.context = {200000, true}};
  const Remedies remedies = remedies_for(card, plan, wanted);

  const uint32_t context = remedies.context.value();
  EXPECT_EQ(refusal(card, plan, {.context = {context, true}}), "");
  EXPECT_NE(refusal(card, plan, {.context = {context + 1, true}}), "");

  EXPECT_EQ(remedies.kv_mode, KvMode::Asym4);
  EXPECT_EQ(refusal(card, with_kv_mode(plan, KvMode::Asym4), wanted), "");
  EXPECT_NE(refusal(card, with_kv_mode(plan, KvMode::Q8), wanted), "");

  const uint32_t layers = remedies.gpu_layers.value();
  EXPECT_EQ(refusal(card, plan, {.context = wanted.context, .gpu_layers = layers}), "");
  EXPECT_NE(refusal(card, plan, {.context = wanted.context, .gpu_layers = layers + 1}), "");
}

TEST(Fitting, WeightsThatDoNotFitAreOfferedTheCpu) {
  const MockRadeon card(card_heaps(4 * kGiB));
  const Remedies remedies = remedies_for(card, shapes_of_9b(), {.context = {kTrained}});
  EXPECT_FALSE(remedies.context || remedies.rows || remedies.kv_mode);
  const Workload split{.context = {kTrained}, .gpu_layers = remedies.gpu_layers.value()};
  EXPECT_GE(plan_memory(card, shapes_of_9b(), split).capacity.context, 8192U);
}

TEST(Fitting, AServersPoolStaysWithinTheBufferLimit) {
  gpu::Features features = kRdna3;
  features.buffer_bytes = 128 * kMiB;
  const MockRadeon card(card_heaps(48 * kGiB), features);
  const Plan plan = shapes_of_9b(4);
  const Workload server{.context = {200000, true}, .sequences = 8, .shares_pages = true, .cache_bytes = 8 * kGiB};
  const LoadOptions options = plan_memory(card, plan, server);
  EXPECT_GT(options.capacity.pages, 200000 / kPageTokens + 2);
  EXPECT_TRUE(card.memory_need(plan, options).within_limits);
  EXPECT_EQ(remedies_for(card, plan, {.context = {300000, true}}).context, 262144U);
}

TEST(Heaps, WithoutResizableBarAllGoesToPlainVram) {
  const gpu::Heaps small_bar{DeviceKind::DiscreteGpu,
                             kPciAddress,
                             {heap(256 * kMiB, true), heap(32 * kGiB, false), heap(16 * kGiB - 256 * kMiB, true)},
                             {{0, true}, {1, true}, {2, false}, {1, true}}};
  EXPECT_EQ(small_bar.resident_types(), 0b0100U);
  EXPECT_EQ(small_bar.unused(), 16 * kGiB - 256 * kMiB);
  EXPECT_EQ(small_bar.name(), "VRAM (no resizable BAR)");

  EXPECT_EQ(card_heaps(16 * kGiB).resident_types(), 0b0001U);
  EXPECT_EQ(card_heaps(16 * kGiB).name(), "VRAM");
}

TEST(Heaps, OtherProgramsLowerTheBudget) {
  gpu::Heaps heaps = card_heaps(16 * kGiB);
  heaps.heaps[1].budget = 10 * kGiB;
  heaps.heaps[1].used = 3 * kGiB;
  EXPECT_EQ(heaps.unused(), 7 * kGiB);
}

TEST(Heaps, PinnedMemoryComesFromWhatIsLeftOfTheHostsHeap) {
  gpu::Heaps heaps = card_heaps(16 * kGiB);
  EXPECT_EQ(heaps.room_for_host_buffers(), 16 * kGiB);
  heaps.heaps[0].used = 27 * kGiB;
  EXPECT_EQ(heaps.room_for_host_buffers(), 5 * kGiB);
}

TEST(Heaps, ASpillIsSeenThoughNeitherTheBudgetNorTheEvictedCountShowsIt) {
  MockRadeon card(card_heaps(24 * kGiB));
  card.heaps.heaps[1].used = 23 * kGiB;
  card.write_driver_file("mem_info_vram_total", 24 * kGiB);
  card.write_driver_file("mem_info_vram_used", 24 * kGiB - 5 * kMiB);
  const auto displaced_with = [&](const char* address, uint64_t present, uint64_t evicted) {
    for (const char* descriptor : {"5", "6"}) {
      card.system.write(format_text("proc/self/fdinfo/{}", descriptor),
                        format_text("drm-client-id:\t7\ndrm-pdev:\t{}\ndrm-memory-vram:\t{} KiB\n"
                                    "amd-evicted-vram:\t{} KiB\namd-requested-vram:\t{} KiB\n",
                                    address, present / 1024, evicted / 1024, 23 * kGiB / 1024));
    }
    return card.heaps.vram_state(card.system.path).displaced;
  };
  card.system.write("proc/self/fdinfo/0", "pos:\t0\n");
  EXPECT_EQ(displaced_with(kPciAddress, 23 * kGiB, 0), 0U);
  EXPECT_EQ(displaced_with(kPciAddress, 21 * kGiB, 0), 2 * kGiB);
  EXPECT_EQ(displaced_with(kPciAddress, 21 * kGiB, 2 * kGiB), 2 * kGiB);
  EXPECT_EQ(displaced_with("0000:04:00.0", 0, 0), 0U);
  EXPECT_EQ(card.heaps.vram_state(card.system.path).vacant, 5 * kMiB);
}

TEST(Heaps, OtherDriversLowerTheBudgetInstead) {
  MockRadeon card(card_heaps(16 * kGiB));
  card.heaps.heaps[1].used = 12 * kGiB;
  EXPECT_EQ(card.heaps.vram_state(card.system.path).vacant, 4 * kGiB);
  card.heaps.heaps[1].budget = 10 * kGiB;
  EXPECT_EQ(card.heaps.vram_state(card.system.path).displaced, 2 * kGiB);
}

}  // namespace
}  // namespace ridge::test
