// Memory on mocked Radeons under Windows, whose budgets their Vulkan driver ignores.

#include <gtest/gtest.h>

#include "memory/mock_radeon.h"

namespace ridge::test {
namespace {

// The driver's budget is a flat 95% of each heap.
gpu::Heaps::Heap flat(uint64_t size, bool local) { return {size, local, size / 20 * 19}; }

gpu::Heaps card(uint64_t budget) {
  gpu::Heaps heaps = card_heaps(16 * kGiB);
  heaps.heaps = {flat(32 * kGiB, false), flat(16 * kGiB, true)};
  heaps.wddm = {.local = {budget}, .non_local = {30 * kGiB}, .dedicated_bytes = 16 * kGiB};
  return heaps;
}

// 128 GB with 64 set aside. Half of the rest may be shared, and the heaps are cut elsewhere.
gpu::Heaps strix_halo() {
  return {.kind = DeviceKind::IntegratedGpu,
          .heaps = {flat(32 * kGiB, false), flat(64 * kGiB, true)},
          .types = {{1, false}, {0, true}, {1, true}},
          .wddm = WddmGpu{.local = {90 * kGiB}, .dedicated_bytes = 64 * kGiB}};
}

TEST(WindowsBudget, BoundsThePlan) {
  const Workload chat{.context = {262144}};
  for (const uint64_t budget : {8 * kGiB, 11 * kGiB}) {
    const uint64_t total = planned(MockRadeon(card(budget)), shapes_of_9b(), chat).total();
    EXPECT_LT(total, budget);
    EXPECT_GT(total, budget - kGiB);
  }
  EXPECT_EQ(card(16 * kGiB).unused(), flat(16 * kGiB, true).budget);
}

TEST(WindowsBudget, ShrinksByWhatEitherSideCountsAsUsed) {
  gpu::Heaps heaps = card(12 * kGiB);
  heaps.heaps[1].used = 2 * kGiB;
  EXPECT_EQ(heaps.unused(), 10 * kGiB);
  heaps.wddm->local.used = 3 * kGiB;
  EXPECT_EQ(heaps.unused(), 9 * kGiB);
  heaps.wddm->non_local = {.budget = 5 * kGiB, .used = kGiB};
  EXPECT_EQ(heaps.room_for_host_buffers(), 4 * kGiB);
}

TEST(WindowsBudget, ShowsWhatHasLeftTheCard) {
  gpu::Heaps heaps = card(14 * kGiB);
  heaps.heaps[0].used = kGiB;
  heaps.heaps[1].used = 12 * kGiB;
  const auto displaced = [&](uint64_t budget, uint64_t in_vram, uint64_t in_ram) {
    heaps.wddm->local = {budget * kGiB, in_vram * kGiB};
    heaps.wddm->non_local.used = in_ram * kGiB;
    return heaps.vram_state().displaced / kGiB;
  };
  EXPECT_EQ(displaced(14, 12, 1), 0U);
  EXPECT_EQ(heaps.vram_state().vacant, 2 * kGiB);
  EXPECT_EQ(displaced(9, 12, 1), 3U);  // a game has started
  EXPECT_EQ(heaps.vram_state().vacant, 0U);
  EXPECT_EQ(displaced(14, 8, 5), 4U);   // weights have landed in RAM
  EXPECT_EQ(displaced(14, 12, 3), 0U);  // the driver has buffers of its own
  EXPECT_EQ(displaced(14, 0, 0), 0U);   // nothing is counted
}

TEST(WindowsBudget, AnIntegratedGpuHasItsDedicatedMemoryBesideTheRam) {
  gpu::Heaps heaps = strix_halo();
  EXPECT_GE(heaps.unused(), 64 * kGiB);
  EXPECT_LE(heaps.unused(), 90 * kGiB);
  heaps.wddm->local.budget = 50 * kGiB;
  EXPECT_EQ(heaps.unused(), 50 * kGiB);
  heaps.wddm->non_local.budget = 10 * kGiB;
  heaps.heaps[1].used = 5 * kGiB;
  EXPECT_EQ(heaps.unused(), 55 * kGiB);
}

TEST(WindowsBudget, AnIntegratedGpuGoesOnToTheNextHeap) {
  gpu::Heaps heaps = strix_halo();
  EXPECT_EQ(heaps.types_with_room(2 * kGiB), 0b111U);
  heaps.heaps[1].used = 60 * kGiB;
  EXPECT_EQ(heaps.types_with_room(2 * kGiB), 0b010U);
  heaps.heaps[0].used = 30 * kGiB;
  EXPECT_EQ(heaps.types_with_room(2 * kGiB), UINT32_MAX);
}

}  // namespace
}  // namespace ridge::test
