#include "runtime/devices.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/error.h"
#include "runtime/device_group.h"

namespace ridge {
namespace {

using enum DeviceKind;
constexpr auto kAuto = DeviceChoice::Api::Auto;
constexpr auto kVulkan = DeviceChoice::Api::Vulkan;

TEST(Devices, ADiscreteGpuWinsInAnyOrderThoughOthersHaveMoreMemory) {
  std::vector<DeviceInfo> devices{
      {"a", "", SoftwareGpu, 128}, {"b", "", IntegratedGpu, 96}, {"c", "", DiscreteGpu, 8}, {"d", "", DiscreteGpu, 16}};
  do {
    for (const DeviceChoice::Api api : {kAuto, kVulkan})
      EXPECT_EQ(devices.at(choose_gpu({api}, devices).value()).name, "d");
    EXPECT_EQ(choose_gpu({kVulkan, 2}, devices), 2U);
  } while (std::ranges::next_permutation(devices, {}, &DeviceInfo::name).found);
}

TEST(Devices, TheBetterDriverOfACardWinsButNotOverABetterCard) {
  const DeviceInfo lesser{"card", "lesser", DiscreteGpu, 24, "VRAM", "0000:03:00.0", true};
  const DeviceInfo better{"card", "better", DiscreteGpu, 23, "VRAM", "0000:03:00.0"};
  const DeviceInfo integrated{"processor", "better", IntegratedGpu, 96, "shared memory", "0000:c5:00.0"};
  EXPECT_EQ(choose_gpu({kAuto}, {lesser, better}), 1U);
  EXPECT_EQ(choose_gpu({kAuto}, {better, lesser}), 0U);
  EXPECT_EQ(choose_gpu({kAuto}, {integrated, lesser}), 1U);
  EXPECT_EQ(choose_gpu({kVulkan, 0}, {lesser, better}), 0U);
}

TEST(Devices, ASoftwareDriverMustBeAskedFor) {
  const std::vector<DeviceInfo> devices{{"llvmpipe", "", SoftwareGpu, 128}};
  EXPECT_EQ(choose_gpu({kAuto}, devices), std::nullopt);
  EXPECT_EQ(choose_gpu({kVulkan}, devices), 0U);
  EXPECT_THROW(choose_gpu({kVulkan, 1}, devices), InputError);
  EXPECT_THROW(choose_gpu({kVulkan}, {}), InputError);
}

TEST(Devices, AutoAddsOtherCardsByFreeMemoryButNeverTheSameOneOrAnIntegratedGpu) {
  const auto card = [](uint64_t free, const char* address, bool lesser = false) {
    return DeviceInfo{.kind = DiscreteGpu, .free_memory = free, .pci_address = address, .lesser_driver = lesser};
  };
  const std::vector<DeviceInfo> gpus{card(24, "a"),       card(24, "a", true),         card(8, "b"),
                                     card(17, "c", true), {"", "", IntegratedGpu, 96}, card(16, "c")};
  std::vector<uint32_t> taken{0};
  while (const std::optional<uint32_t> next = next_card(taken, gpus)) taken.push_back(*next);
  EXPECT_EQ(taken, (std::vector<uint32_t>{0, 5, 2}));
}

}  // namespace
}  // namespace ridge
