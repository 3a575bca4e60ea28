// The tuner's check on real kernels.

#include "tune/check.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "support/backends.h"
#include "tune/row_error.h"

namespace ridge::test {
namespace {

constexpr uint32_t kHeadSize = 32;

Plan delta_with_one_key_head(uint32_t seed) {
  std::minstd_rand random(seed);
  std::vector<float> convolution(size_t{4} * kHeadSize * 4);
  for (float& weight : convolution) weight = std::uniform_real_distribution(-0.5F, 0.5F)(random);
  PlanBuilder builder;
  builder.delta_net({.mixed = builder.input(4 * kHeadSize),
                     .gate = builder.input(2 * kHeadSize),
                     .alpha = builder.input(2),
                     .beta = builder.input(2),
                     .key_heads = 1,
                     .value_heads = 2,
                     .key_size = kHeadSize,
                     .value_size = kHeadSize,
                     .taps = 4,
                     .convolution = convolution,
                     .decay_rate = {-1, -1},
                     .decay_bias = {0, 0},
                     .norm = {.weight = std::vector<float>(kHeadSize, 1), .epsilon = 1e-6F}});
  return std::move(builder).finish();
}

bool first_token_cancels(const Trial& trial) {
  const std::unique_ptr<Backend> reference = make_reference_backend();
  const std::unique_ptr<Program> program = reference->load(trial.plan(), {.capacity = trial.capacity(1)});
  trial.write_inputs(*program, 1);
  program->run(trial.batch_at(1, 0));
  const std::vector<float> row = read_rows(*program, std::get<DeltaNet>(trial.plan().ops[0]).output, 0, 1);
  return std::ranges::all_of(row, [](float value) { return std::abs(value) < 0.01F; });
}

TEST(Check, PassesSoundDeltaKernelsWhenTheFirstTokensResultCancels) {
  const std::vector<Group> groups{{0}};
  uint32_t seed = 1;
  while (!first_token_cancels(Trial(delta_with_one_key_head(seed), groups, 0))) ++seed;
  const Trial trial(delta_with_one_key_head(seed), groups, 0);
  const std::unique_ptr<Check> check = make_check(trial);
  const std::unique_ptr<Backend> gpu = make_validated_vulkan();
  for (const char* variant : {"recurrent", "chunked_32"}) {
    const std::unique_ptr<Program> program = gpu->load(
        trial.plan(), {.capacity = trial.capacity(kLargestCheckedBatch), .forced_variants = {{"delta", variant}}});
    trial.write_inputs(*program, kLargestCheckedBatch);
    const double error = check->first_errors(*program)[0];
    EXPECT_LT(error, check->tolerance(Precision::Exact)) << variant;
  }
}

TEST(Check, AShortRowMayStillNotBeFarOff) {
  const std::vector<float> expected{0.001F, 1, 1};
  EXPECT_NEAR(worst_row_error(std::vector{0.002F, 1.0F, 1.0F}, expected, 1), 1, 1e-6);
  EXPECT_NEAR(worst_row_error(std::vector{0.101F, 1.0F, 1.0F}, expected, 1, 0.25), 0.4, 1e-6);
  EXPECT_NEAR(worst_row_error(std::vector{0.001F, 1.0F, 1.1F}, expected, 1, 0.25), 0.1, 1e-6);
}

}  // namespace
}  // namespace ridge::test
