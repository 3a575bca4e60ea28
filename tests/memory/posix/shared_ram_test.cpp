// The memory plan on a mocked Strix Halo, whose memory is the system's RAM.

#include <gtest/gtest.h>

#include "memory/mock_radeon.h"

namespace ridge::test {
namespace {

constexpr uint64_t kDesktop = 200 * kMiB;  // of the carve-out
const Workload kChat{.context = {262144}};
const Workload kServer{.context = {262144}, .sequences = 8, .shares_pages = true};

struct Machine {
  uint64_t ram = 0;  // without the carve-out
  uint64_t available = 0;
  uint64_t gtt = 0;
  uint64_t carve_out = 512 * kMiB;
  uint64_t cma = 0;
};

// RADV shows the carve-out and the GTT as one sum, two thirds of it marked local.
std::unique_ptr<MockRadeon> strix_halo(const Machine& machine) {
  const uint64_t sum = machine.carve_out - kDesktop + machine.gtt;
  auto halo = std::make_unique<MockRadeon>(gpu::Heaps{DeviceKind::IntegratedGpu,
                                                      kPciAddress,
                                                      {heap(sum / 3, false), heap(sum - sum / 3, true)},
                                                      {{1, false}, {0, true}, {1, true}}});
  halo->write_driver_file("mem_info_vram_total", machine.carve_out);
  halo->write_driver_file("mem_info_vram_used", kDesktop);
  halo->write_driver_file("mem_info_gtt_total", machine.gtt);
  halo->system.write("proc/meminfo", format_text("MemTotal: {} kB\nMemAvailable: {} kB\nCmaFree: {} kB\n",
                                                 machine.ram / 1024, machine.available / 1024, machine.cma / 1024));
  return halo;
}

std::string refusal_of(const Backend& gpu, uint32_t gibibytes, std::optional<uint64_t> limit = {}) {
  PlanBuilder builder;
  const Slice input = builder.input(16384);
  const std::vector<std::byte> addresses(gibibytes);
  for (const std::byte& address : addresses)
    builder.add_projection(builder.input(32768), input, {WeightType::F16, 32768, 16384, &address});
  return refusal(gpu, std::move(builder).finish(), {.context = {1, true}, .memory_limit = limit});
}

TEST(SharedRam, TheDefaultPlanLeavesAnEighthOfTheRamAndFourGibibytes) {
  const std::array plans{shapes_of_9b(), shapes_of_experts()};
  for (const uint64_t ram : {32 * kGiB, 64 * kGiB, 128 * kGiB}) {
    // So much is taken that either model would use the rest, and the GTT is no limit.
    const Machine machine{.ram = ram, .available = ram / 8 + 9 * kGiB, .gtt = ram};
    for (const Plan& plan : plans) {
      for (const Workload& workload : {kChat, kServer}) {
        const uint64_t from_ram =
            planned(*strix_halo(machine), plan, workload).total() - (machine.carve_out - kDesktop);
        EXPECT_GE(machine.available - from_ram, std::max(ram / 8, 4 * kGiB)) << ram / kGiB;
        EXPECT_GT(from_ram, 6 * kGiB);
      }
    }
  }
}

TEST(SharedRam, ACarveOutThatTheApiDoesNotUseIsNotCounted) {
  const auto halo = strix_halo({.ram = 24 * kGiB, .available = 5 * kGiB, .gtt = 12 * kGiB, .carve_out = 8 * kGiB});
  EXPECT_GT(halo->device().free_memory, 12 * kGiB);
  halo->heaps.reaches_carve_out = false;
  EXPECT_EQ(halo->device().free_memory, 5 * kGiB);
}

TEST(SharedRam, NoWeightIsKeptTwiceAndTheOptionalPartsStaySmall) {
  const Plan plan = shapes_of_9b();
  const auto small = strix_halo({32 * kGiB, 29 * kGiB, 16 * kGiB});
  const MemoryReport server = planned(*small, plan, kServer);
  EXPECT_EQ(server.for_speed, 0U);
  EXPECT_LT(server.total(), 12 * kGiB);
  EXPECT_GT(plan_memory(*small, plan, kChat).capacity.context, 65536U);

  const auto large = strix_halo({128 * kGiB, 124 * kGiB, 64 * kGiB});
  EXPECT_EQ(plan_memory(*large, plan, kChat).capacity.context, 262144U);
  EXPECT_EQ(planned(*large, plan, kChat).for_speed, 0U);
}

TEST(SharedRam, ExpertsThatFitAreAllOnTheGpu) {
  const Plan plan = shapes_of_experts();
  const auto halo = strix_halo({64 * kGiB, 60 * kGiB, 32 * kGiB});
  LoadOptions whole = plan_memory(*halo, plan, kChat);
  whole.offload.cpu_layers = 0;
  EXPECT_EQ(planned(*halo, plan, kChat).total(), halo->memory_need(plan, whole).total());
}

TEST(SharedRam, AModelBeyondTheGttIsToldHowToRaiseIt) {
  const auto halo = strix_halo({128 * kGiB, 120 * kGiB, 62 * kGiB});
  EXPECT_EQ(refusal_of(*halo, 55), "");
  const std::string text = refusal_of(*halo, 66);
  const uint64_t raised = uint64_t{number_after(text, "ttm.pages_limit=")} * 4096;
  EXPECT_EQ(raised, 112 * kGiB) << text;
  EXPECT_EQ(refusal_of(*strix_halo({128 * kGiB, 120 * kGiB, raised}), 66), "");
  EXPECT_EQ(refusal_of(*halo, 125).find("pages_limit"), std::string::npos);
}

TEST(SharedRam, TheReserveIsGivenOnlyWhenAskedFor) {
  const auto halo = strix_halo({128 * kGiB, 120 * kGiB, 124 * kGiB});
  EXPECT_EQ(refusal_of(*halo, 100), "");
  const std::string text = refusal_of(*halo, 110);
  EXPECT_EQ(refusal_of(*halo, 110, number_after(text, "with the memory limit ") * kMiB), "") << text;
  EXPECT_NE(refusal_of(*halo, 121, 200 * kGiB), "");
}

TEST(SharedRam, NeitherTheCmaRegionNorPagesBeyondTheKernelsLimitCount) {
  EXPECT_NE(refusal_of(*strix_halo({128 * kGiB, 120 * kGiB, 124 * kGiB, 512 * kMiB, 13 * kGiB}), 100), "");
  const auto halo = strix_halo({128 * kGiB, 120 * kGiB, 124 * kGiB});
  halo->system.write("sys/module/ttm/parameters/pages_limit", std::to_string(64 * kGiB / 4096));
  EXPECT_EQ(refusal_of(*halo, 60), "");
  EXPECT_NE(refusal_of(*halo, 66).find("ttm.pages_limit="), std::string::npos);
}

TEST(SharedRam, ALargeCarveOutIsUsedWhole) {
  EXPECT_EQ(refusal_of(*strix_halo({32 * kGiB, 28 * kGiB, 15 * kGiB, 96 * kGiB}), 100), "");
  EXPECT_EQ(refusal_of(*strix_halo({32 * kGiB, 28 * kGiB, 120 * kGiB, 96 * kGiB}), 115), "");
  EXPECT_NE(refusal_of(*strix_halo({32 * kGiB, 28 * kGiB, 120 * kGiB, 96 * kGiB}), 121), "");
}

}  // namespace
}  // namespace ridge::test
