#include "runtime/device_sharing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace ridge {
namespace {

using enum Sharing::Fate;

constexpr uint64_t kDevice = 1000;
constexpr MemoryWants kEmbedder{20, 20, 20, 20};

Sharing share(MemoryWants newcomer, const std::vector<MemoryWants>& residents) {
  return share_device(kDevice, newcomer, residents);
}

TEST(DeviceSharing, WhatFitsIsLeftAlone) {
  const Sharing sharing = share({100, 150, 200, 300}, {{200, 250, 300, 600}});
  EXPECT_EQ(std::pair(sharing.residents[0].fate, sharing.residents[0].bytes), std::pair(Stays, uint64_t{600}));
  EXPECT_EQ(sharing.newcomer, 400);
}

TEST(DeviceSharing, WeightsForSpeedGoFirst) {
  const Sharing sharing = share(kEmbedder, {{500, 600, 800, 1000}});
  EXPECT_EQ(std::pair(sharing.residents[0].fate, sharing.residents[0].bytes), std::pair(Stays, uint64_t{980}));
}

TEST(DeviceSharing, AContextIsCutShortOnlyForASmallModel) {
  constexpr MemoryWants kFilling{450, 1000, 1000, 1000};
  EXPECT_EQ(share(kEmbedder, {kFilling}).residents[0].fate, Shrinks);
  EXPECT_EQ(share(kFilling, {kEmbedder}).residents[0].fate, Stays);
  EXPECT_EQ(share(kFilling, {kFilling}).residents[0].fate, Leaves);
}

TEST(DeviceSharing, TheLeastRecentlyUsedLeavesUnlessThatWouldNotHelp) {
  constexpr MemoryWants kThird{400, 400, 400, 400};
  const Sharing sharing = share(kThird, {kThird, kThird, kEmbedder});
  EXPECT_EQ((std::array{sharing.residents[0].fate, sharing.residents[1].fate, sharing.residents[2].fate}),
            (std::array{Stays, Leaves, Stays}));
}

TEST(DeviceSharing, TheSharesNeverExceedTheDevice) {
  for (uint32_t seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    const auto any_model = [&] {
      std::array<uint64_t, 4> sizes{};
      const uint64_t most = 1 + random() % kDevice;
      for (uint64_t& size : sizes) size = 1 + random() % most;
      std::ranges::sort(sizes);
      return MemoryWants{sizes[0], sizes[1], sizes[2], sizes[3]};
    };
    std::vector<MemoryWants> residents(random() % 5);
    std::ranges::generate(residents, any_model);
    const MemoryWants newcomer = any_model();
    const Sharing sharing = share(newcomer, residents);
    uint64_t sum = sharing.newcomer;
    ASSERT_GE(sum, newcomer.bare);
    for (size_t i = 0; i < residents.size(); ++i) {
      const auto [fate, bytes] = sharing.residents[i];
      sum += bytes;
      ASSERT_GE(bytes, fate == Stays ? residents[i].firm : fate == Shrinks ? residents[i].bare : 0);
    }
    ASSERT_LE(sum, kDevice);
  }
}

}  // namespace
}  // namespace ridge
