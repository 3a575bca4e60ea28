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
constexpr auto kHip = DeviceChoice::Api::Hip;
using Gpus = std::vector<DeviceInfo>;

ListGpus offering(Gpus vulkan, Gpus hip = {}) {
  return [vulkan = std::move(vulkan), hip = std::move(hip)](DeviceChoice::Api api) {
    if (api == kHip && hip.empty()) throw InputError("no runtime");
    return api == kHip ? hip : vulkan;
  };
}

std::string chosen(const DeviceChoice& choice, const ListGpus& list) {
  try {
    return device_label(choose_device(choice, list));
  } catch (const InputError& error) {
    return error.what();
  }
}

DeviceInfo card_at(const char* address, const char* name = "card") { return {name, "", DiscreteGpu, 8, "", address}; }

TEST(Devices, ADiscreteGpuWinsInAnyOrderThoughOthersHaveMoreMemory) {
  Gpus devices{
      {"a", "", SoftwareGpu, 128}, {"b", "", IntegratedGpu, 96}, {"c", "", DiscreteGpu, 8}, {"d", "", DiscreteGpu, 16}};
  do {
    const ListGpus list = offering(devices, devices);
    for (const DeviceChoice::Api api : {kAuto, kVulkan, kHip})
      EXPECT_EQ(devices.at(choose_device({api}, list).index.value()).name, "d");
    EXPECT_EQ(chosen({kVulkan, 2}, list), "vulkan:2");
    EXPECT_EQ(chosen({kHip, 1}, list), "hip:1");
  } while (std::ranges::next_permutation(devices, {}, &DeviceInfo::name).found);
}

TEST(Devices, TheBetterDriverOfACardWinsButNotOverABetterCard) {
  const DeviceInfo lesser{"card", "lesser", DiscreteGpu, 24, "VRAM", "0000:03:00.0", true};
  const DeviceInfo better{"card", "better", DiscreteGpu, 23, "VRAM", "0000:03:00.0"};
  const DeviceInfo integrated{"processor", "better", IntegratedGpu, 96, "shared memory", "0000:c5:00.0"};
  EXPECT_EQ(chosen({kAuto}, offering({lesser, better})), "vulkan:1");
  EXPECT_EQ(chosen({kAuto}, offering({better, lesser})), "vulkan:0");
  EXPECT_EQ(chosen({kAuto}, offering({integrated, lesser})), "vulkan:1");
  EXPECT_EQ(chosen({kVulkan, 0}, offering({lesser, better})), "vulkan:0");
  const ListGpus both = offering({lesser, better}, {better});
  EXPECT_EQ(device_label(through_other_api(choose_device({kHip}, both), both).value()), "vulkan:1");
}

TEST(Devices, ASoftwareDriverMustBeAskedFor) {
  const ListGpus list = offering({{"llvmpipe", "", SoftwareGpu, 128}});
  EXPECT_EQ(chosen({kAuto}, list), "cpu");
  EXPECT_EQ(chosen({kVulkan}, list), "vulkan:0");
  EXPECT_EQ(chosen({kVulkan, 1}, list), "there is no Vulkan device 1; choose from vulkan:0 (llvmpipe)");
  EXPECT_EQ(chosen({kHip}, list), "no runtime");
  EXPECT_THROW(choose_device({kVulkan}, offering({})), InputError);
}

TEST(Devices, AutoAsksHipOnlyIfVulkanHasNoGpu) {
  const ListGpus only_vulkan = [](DeviceChoice::Api api) {
    EXPECT_EQ(api, kVulkan);
    return Gpus{card_at("a")};
  };
  EXPECT_EQ(chosen({kAuto}, only_vulkan), "vulkan:0");
  EXPECT_EQ(chosen({kAuto}, offering({}, {card_at("a")})), "hip:0");
  EXPECT_EQ(chosen({kAuto}, offering({{"llvmpipe", "", SoftwareGpu, 128}}, {card_at("a")})), "hip:0");
  EXPECT_EQ(chosen({kAuto}, offering({})), "cpu");
}

TEST(Devices, ACardIsKnownByItsAddressAndListedOnce) {
  const ListGpus list =
      offering({card_at("a", "A"), card_at("b", "B"), card_at("", "C")}, {card_at("b", "other B"), card_at("", "D")});
  EXPECT_EQ(chosen({kHip, 2}, list),
            "there is no HIP device 2; choose from vulkan:0 (A), vulkan:1 or hip:0 (B), vulkan:2 (C), hip:1 (D)");
  const auto are_one = [&](uint32_t vulkan, uint32_t hip) {
    return choose_device({kVulkan, vulkan}, list).is_same_card(choose_device({kHip, hip}, list));
  };
  EXPECT_TRUE(are_one(1, 0));
  EXPECT_FALSE(are_one(0, 0));
  EXPECT_FALSE(are_one(2, 1));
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
