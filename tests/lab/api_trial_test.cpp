#include "lab/api_trial.h"

#include <gtest/gtest.h>

namespace ridge::test {
namespace {

ApiTrial trial_with(double speed, std::vector<float> logits) {
  return {{.prefill_speed = speed, .decode_speed = speed}, std::move(logits), 2, 0.15};
}

TEST(ApiTrial, HipLosesIfItsResultsDifferFromVulkans) {
  const ApiTrial vulkan = trial_with(1, {0, 3, 3, 0});
  EXPECT_EQ(compare_trials(vulkan, trial_with(2, {0, 3.1F, 3, 0})).winner(), DeviceChoice::Api::Hip);
  const ApiComparison apart = compare_trials(vulkan, trial_with(2, {0, 3, 0, 3}));
  EXPECT_EQ(apart.winner(), DeviceChoice::Api::Vulkan);
  EXPECT_EQ(apart.hip.fault, "its results differ from Vulkan's: KL 1.36");
  EXPECT_EQ(compare_trials({{"fails"}}, trial_with(2, {0, 3, 0, 3})).winner(), DeviceChoice::Api::Hip);
}

}  // namespace
}  // namespace ridge::test
