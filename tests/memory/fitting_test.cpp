// The memory plan on mocked Radeons.

#include <gtest/gtest.h>

#include "engine/memory_plan.h"
#include "graph/kv_modes.h"
#include "memory/mock_radeon.h"

namespace ridge::test {
namespace {

constexpr uint32_t kTrained = 262144;

std::string refusal(const Backend& card, const Plan& plan, const Workload& workload) {
  try {
    plan_memory(card, plan, workload);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

uint32_t number_after(const std::string& text, const std::string& flag) {
  return std::stoul(text.substr(text.rfind(flag) + flag.size()));
}

MemoryReport planned(const Backend& card, const Plan& plan, const Workload& workload) {
  return report_memory(card, plan, workload, plan_memory(card, plan, workload));
}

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
  const std::string text = refusal(card, plan, wanted);

  const uint32_t context = number_after(text, "(-c ");
  EXPECT_EQ(refusal(card, plan, {.context = {context, true}}), "") << text;
  EXPECT_NE(refusal(card, plan, {.context = {context + 1, true}}), "");

  EXPECT_NE(text.find("--kv asym4"), std::string::npos) << text;
  EXPECT_EQ(refusal(card, with_kv_mode(plan, KvMode::Asym4), wanted), "");
  EXPECT_NE(refusal(card, with_kv_mode(plan, KvMode::Q8), wanted), "");

  const uint32_t layers = number_after(text, "--gpu-layers ");
  EXPECT_EQ(refusal(card, plan, {.context = wanted.context, .gpu_layers = layers}), "");
  EXPECT_NE(refusal(card, plan, {.context = wanted.context, .gpu_layers = layers + 1}), "");
}

TEST(Fitting, WeightsThatDoNotFitAreOfferedTheCpu) {
  const MockRadeon card(card_heaps(4 * kGiB));
  const std::string text = refusal(card, shapes_of_9b(), {.context = {kTrained}});
  const Workload split{.context = {kTrained}, .gpu_layers = number_after(text, "; --gpu-layers ")};
  EXPECT_GE(plan_memory(card, shapes_of_9b(), split).capacity.context, 8192U);
}

TEST(Fitting, AServersPoolStaysWithinTheBufferLimit) {
  vulkan::Features features = kRdna3;
  features.buffer_bytes = 128 * kMiB;
  const MockRadeon card(card_heaps(48 * kGiB), features);
  const Plan plan = shapes_of_9b(4);
  const Workload server{.context = {200000, true}, .sequences = 8, .shares_pages = true, .cache_bytes = 8 * kGiB};
  const LoadOptions options = plan_memory(card, plan, server);
  EXPECT_GT(options.capacity.pages, 200000 / kPageTokens + 2);
  EXPECT_TRUE(card.memory_need(plan, options).within_limits);
  EXPECT_NE(refusal(card, plan, {.context = {300000, true}}).find("(-c 262144)"), std::string::npos);
}

TEST(Heaps, WithoutResizableBarAllGoesToPlainVram) {
  const vulkan::Heaps small_bar{DeviceKind::DiscreteGpu,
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
  vulkan::Heaps heaps = card_heaps(16 * kGiB);
  heaps.heaps[1].budget = 10 * kGiB;
  heaps.heaps[1].used = 3 * kGiB;
  EXPECT_EQ(heaps.unused(), 7 * kGiB);
}

// RADV shows the carve-out and what the kernel would lend as one sum, two thirds of it marked local.
bool loads_on_strix_halo(uint64_t carve_out, uint64_t lendable, uint64_t free_ram, uint32_t model_gibibytes) {
  const uint64_t sum = carve_out + lendable;
  const MockRadeon halo({DeviceKind::IntegratedGpu,
                         kPciAddress,
                         {heap(sum / 3, false), heap(sum - sum / 3, true)},
                         {{1, false}, {0, true}, {1, true}}});
  const std::string device = format_text("sys/bus/pci/devices/{}/", kPciAddress);
  halo.system.write(device + "mem_info_vram_total", std::to_string(carve_out));
  halo.system.write(device + "mem_info_vram_used", std::to_string(200 * kMiB));
  halo.system.write("proc/meminfo", format_text("MemTotal: 1 kB\nMemAvailable: {} kB\n", free_ram / 1024));
  EXPECT_EQ(halo.heaps.resident_types() & 0b111, 0b111U);
  PlanBuilder builder;
  const Slice input = builder.input(16384);
  const std::vector<std::byte> addresses(model_gibibytes);
  for (const std::byte& address : addresses)
    builder.add_projection(builder.input(32768), input, {WeightType::F16, 32768, 16384, &address});
  return refusal(halo, std::move(builder).finish(), {.context = {1, true}}).empty();
}

TEST(Heaps, StrixHaloWithASmallCarveOut) {
  EXPECT_TRUE(loads_on_strix_halo(512 * kMiB, 62 * kGiB, 120 * kGiB, 55));
  EXPECT_FALSE(loads_on_strix_halo(512 * kMiB, 62 * kGiB, 120 * kGiB, 66));
  EXPECT_TRUE(loads_on_strix_halo(512 * kMiB, 124 * kGiB, 120 * kGiB, 110));
  EXPECT_FALSE(loads_on_strix_halo(512 * kMiB, 124 * kGiB, 50 * kGiB, 55));
}

TEST(Heaps, StrixHaloWithALargeCarveOut) {
  EXPECT_TRUE(loads_on_strix_halo(96 * kGiB, 15 * kGiB, 28 * kGiB, 100));
  EXPECT_TRUE(loads_on_strix_halo(96 * kGiB, 120 * kGiB, 28 * kGiB, 115));
  EXPECT_FALSE(loads_on_strix_halo(96 * kGiB, 120 * kGiB, 28 * kGiB, 130));
}

TEST(Heaps, EvictionIsReportedOnce) {
  MockRadeon card(card_heaps(16 * kGiB));
  card.heaps.heaps[1].used = 12 * kGiB;
  vulkan::EvictionWatch watch;
  const auto news = [&] { return watch.news(card.heaps.displaced(card.system.path)).value_or(""); };
  card.system.write("proc/self/fdinfo/0", "pos:\t0\n");
  card.system.write("proc/self/fdinfo/5", "drm-driver:\tamdgpu\namd-evicted-vram:\t0 KiB\n");
  EXPECT_EQ(news(), "");
  card.system.write("proc/self/fdinfo/5", "amd-evicted-visible-vram:\t4 KiB\namd-evicted-vram:\t3145728 KiB\n");
  EXPECT_TRUE(news().starts_with("the driver has moved 3.0 GiB of the model out of VRAM"));
  EXPECT_EQ(news(), "");
  card.system.write("proc/self/fdinfo/5", "amd-evicted-vram:\t0 KiB\n");
  EXPECT_EQ(news(), "the model is back in VRAM");

  // Other drivers lower the budget instead.
  card.heaps.heaps[1].budget = 10 * kGiB;
  EXPECT_TRUE(news().starts_with("the driver has moved 2.0 GiB"));

  const auto now = std::chrono::steady_clock::now();
  EXPECT_TRUE(watch.is_due(now));
  EXPECT_FALSE(watch.is_due(now + std::chrono::seconds(1)));
  EXPECT_TRUE(watch.is_due(now + std::chrono::minutes(10)));
}

}  // namespace
}  // namespace ridge::test
