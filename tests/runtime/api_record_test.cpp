#include "runtime/api_record.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "base/text_file.h"
#include "support/scratch_folder.h"

namespace ridge::test {
namespace {

using GpuApi = DeviceChoice::Api;

ApiResult speeds(double prefill, double decode) { return {.prefill_speed = prefill, .decode_speed = decode}; }
ApiComparison hip_ahead() { return {speeds(1000.5, 50), speeds(2000, 50.25)}; }

Plan one_product(WeightType type) {
  PlanBuilder builder;
  builder.project(builder.input(256), {}, {{.weight = {type, 512, 256}}});
  return std::move(builder).finish();
}

// Its better card is vulkan:1, and hip:0.
class ApiRecords : public testing::Test {
 protected:
  ApiRecord record(WeightType type = WeightType::Q4_K, std::optional<Precision> precision = {}) {
    const auto list = [this](GpuApi api) {
      if (api == GpuApi::Vulkan)
        return std::vector<DeviceInfo>{{"small", "", DeviceKind::IntegratedGpu, 4, "", "a"}, card_};
      ++hip_questions_;
      if (!has_runtime_) throw InputError("no runtime");
      return std::vector{card_};
    };
    const auto build = [this](const DeviceChoice& device) { return builds_.at(device_label(device)); };
    return {one_product(type), precision, {scratch_.path / "apis", list, build}};
  }

  std::string followed() { return device_label(record().follow({})); }

  ScratchFolder scratch_;
  DeviceInfo card_{"card", "", DeviceKind::DiscreteGpu, 24, "", "b"};
  std::map<std::string, std::string> builds_{{"vulkan:1", "Mesa 26"}, {"hip:0", "HIP 7"}};
  bool has_runtime_ = true;
  int hip_questions_ = 0;
};

TEST(ApiComparison, TheShorterTurnWinsButATieGoesToVulkan) {
  const auto against = [](ApiResult hip) { return ApiComparison{speeds(2048, 64), std::move(hip)}.winner(); };
  // Vulkan takes 1 + 4 seconds.
  EXPECT_EQ(against(speeds(4096, 64)), GpuApi::Hip);
  EXPECT_EQ(against(speeds(4096, 50)), GpuApi::Vulkan);
  EXPECT_EQ(against(speeds(1500, 80)), GpuApi::Hip);
  EXPECT_EQ(against(speeds(2048, 65)), GpuApi::Vulkan);
}

TEST(ApiComparison, AFaultLosesAtAnySpeed) {
  EXPECT_EQ((ApiComparison{speeds(1, 1), {"wrong", 100, 100}}.winner()), GpuApi::Vulkan);
  EXPECT_EQ((ApiComparison{{"wrong", 100, 100}, speeds(1, 1)}.winner()), GpuApi::Hip);
  EXPECT_EQ((ApiComparison{{"wrong"}, {"wrong"}}.winner()), GpuApi::Vulkan);
}

TEST_F(ApiRecords, AutoFollowsAWinOfHipAndOtherChoicesStand) {
  ASSERT_TRUE(record().write(hip_ahead()));
  EXPECT_EQ(followed(), "hip:0");
  EXPECT_EQ(record().read().value().vulkan.prefill_speed, 1000.5);
  EXPECT_EQ(record().read().value().hip.decode_speed, 50.25);
  EXPECT_EQ(device_label(record().follow({GpuApi::Vulkan})), "vulkan");
  EXPECT_EQ(device_label(record().follow({GpuApi::Cpu})), "cpu");

  ASSERT_TRUE(record().write({{"is off\nby 5%"}, speeds(1, 1)}));
  EXPECT_EQ(followed(), "hip:0");
  EXPECT_EQ(record().read().value().vulkan.fault, "is off by 5%");
}

TEST_F(ApiRecords, OnlyTheModelsOwnIsForgotten) {
  ASSERT_TRUE(record().write(hip_ahead()) && record(WeightType::Q5_K).write(hip_ahead()));
  record().forget();
  EXPECT_EQ(followed(), "auto");
  EXPECT_TRUE(record(WeightType::Q5_K).read());
}

TEST_F(ApiRecords, HipIsNotAskedUnlessItHasWon) {
  EXPECT_EQ(followed(), "auto");
  EXPECT_EQ(hip_questions_, 0);
  ASSERT_TRUE(record().write({speeds(2, 2), speeds(1, 1)}));
  hip_questions_ = 0;
  EXPECT_EQ(followed(), "auto");
  EXPECT_EQ(hip_questions_, 0);
}

TEST_F(ApiRecords, ItHoldsForOneModelPrecisionAndCard) {
  ASSERT_TRUE(record().write(hip_ahead()));
  EXPECT_TRUE(record(WeightType::Q4_K, Precision::Fast).read());
  EXPECT_FALSE(record(WeightType::Q4_K, Precision::Int4).read());
  EXPECT_FALSE(record(WeightType::Q5_K).read());
  card_.name = "another card";
  EXPECT_EQ(followed(), "auto");
}

TEST_F(ApiRecords, ANewBuildOfEitherSideOrALostRuntimeMakesItStale) {
  for (auto& [device, build] : builds_) {
    ASSERT_TRUE(record().write(hip_ahead()));
    build += ".1";
    EXPECT_EQ(followed(), "auto") << device;
    EXPECT_FALSE(record().read()) << device;
  }
  ASSERT_TRUE(record().write(hip_ahead()));
  has_runtime_ = false;
  EXPECT_EQ(followed(), "auto");
}

TEST_F(ApiRecords, ADamagedOneIsIgnored) {
  ASSERT_TRUE(record().write(hip_ahead()));
  const std::filesystem::path file = std::filesystem::directory_iterator(scratch_.path / "apis")->path();
  const std::string whole = read_text_file(file.string());
  for (size_t length = 0; length <= whole.size(); ++length) {
    scratch_.write(file, whole.substr(0, length));
    EXPECT_EQ(followed(), length == whole.size() ? "hip:0" : "auto") << length;
  }
}

}  // namespace
}  // namespace ridge::test
