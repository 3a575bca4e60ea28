// Products of MQ4's codes and inputs of four bits. Their noise would hide a small fault, so most inputs here have none.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "format/rotation.h"
#include "ops/harness.h"
#include "tune/row_error.h"

namespace ridge::test {
namespace {

using enum WeightType;

class Int4 : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!backend_->device().has_matrix_units) GTEST_SKIP() << "four bits are only for matrix units";
  }

  std::vector<VariantInfo> int4_variants(const Op& op) const {
    std::vector<VariantInfo> variants = backend_->variants(op);
    std::erase_if(variants, [](const VariantInfo& variant) { return variant.precision != Precision::Int4; });
    return variants;
  }

  template <class Check>
  void for_each_variant(const Plan& plan, uint32_t tokens, Check check) {
    const std::vector<VariantInfo> variants = int4_variants(plan.ops[0]);
    ASSERT_FALSE(variants.empty());
    for (const VariantInfo& variant : variants) {
      SCOPED_TRACE(variant.name);
      Comparison comparison(*backend_, plan,
                            {{.rows = tokens, .context = tokens}, Precision::Int4, {{"project", variant.name}}});
      check(comparison);
    }
  }

  // Once rotated, each run of 128 is a scale of its own times codes from -8 to 7, among which is -8.
  std::vector<float> inputs_of_four_bits(size_t count) {
    constexpr size_t kRun = 128;
    std::vector<float> values = random_.normal(count, 3);
    const std::vector<float> scales = random_.normal(count / kRun, 0.3F);
    for (size_t i = 0; i < count; ++i) {
      const float code = i % kRun == i / kRun % kRun ? -8 : std::clamp(std::round(values[i]), -8.0F, 7.0F);
      values[i] = code * scales[i / kRun];
    }
    rotate_back(values);
    return values;
  }

  // Over all the results.
  static double relative_error(Comparison& comparison, Slice result, uint32_t tokens) {
    return worst_row_error(read_rows(comparison.tested(), result, 0, tokens),
                           read_rows(comparison.reference(), result, 0, tokens), tokens * result.width);
  }

  std::unique_ptr<Backend> backend_ = open_backend(GetParam());
  Random random_;
  PlanBuilder builder_;
};

// The rows are long enough to be split.
TEST_P(Int4, IsExactForInputsOfFourBits) {
  constexpr uint32_t kColumns = 9 * 256, kTokens = 133;
  const Slice input = builder_.input(kColumns);
  const auto results = builder_.project(
      input, Norm{std::vector<float>(kColumns, 1), 1e-5F},
      {{random_.matrix(MQ4, 70, kColumns), random_.normal(70, 20)}, {random_.matrix(MQ4_V2, 90, kColumns)}});
  for_each_variant(std::move(builder_).finish(), kTokens, [&](Comparison& comparison) {
    std::vector<float> values = inputs_of_four_bits(size_t{kTokens} * kColumns);
    std::fill_n(values.begin() + kColumns, kColumns, 0);
    comparison.write(input, values);
    comparison.run(batch_of({kTokens}));
    for (const Slice result : results) comparison.expect_close(result, kTokens, kExactTolerance);
  });
}

TEST_P(Int4, Gates) {
  constexpr uint32_t kColumns = 512, kTokens = 20;
  const Slice input = builder_.input(kColumns);
  const Slice result =
      builder_.gate(input, std::nullopt, random_.matrix(MQ4, 90, kColumns), random_.matrix(MQ4, 90, kColumns));
  for_each_variant(std::move(builder_).finish(), kTokens, [&](Comparison& comparison) {
    comparison.write(input, inputs_of_four_bits(size_t{kTokens} * kColumns));
    comparison.run(batch_of({kTokens}));
    comparison.expect_close(result, kTokens, kExactTolerance);
  });
}

// The residual cancels the outliers' share, and leaves their errors in plain view.
TEST_P(Int4, MultipliesOutliersApart) {
  constexpr uint32_t kColumns = 2048, kRows = 70, kTokens = 4;
  const Slice sum = builder_.input(kRows);
  const Slice input = builder_.input(kColumns);
  builder_.add_projection(sum, input, random_.matrix(MQ4, kRows, kColumns));
  std::vector<float> outliers(size_t{kTokens} * kColumns);
  outliers[777] = 3000;
  for (uint32_t i = 0; i < 7; ++i) outliers[2 * kColumns + i * 147] = i % 2 == 0 ? 2000 : -2000;
  outliers.back() = -5000;
  std::vector<float> values = random_.normal(outliers.size());
  std::ranges::transform(values, outliers, values.begin(), std::plus());
  for_each_variant(std::move(builder_).finish(), kTokens, [&](Comparison& comparison) {
    std::vector<float> residual(size_t{kTokens} * kRows);
    comparison.write(sum, residual);
    comparison.write(input, outliers);
    comparison.reference().run(batch_of({kTokens}));
    comparison.reference().read(sum, 0, residual);
    std::ranges::transform(residual, residual.begin(), std::negate());
    comparison.write(sum, residual);
    comparison.write(input, values);
    comparison.run(batch_of({kTokens}));
    comparison.expect_close(sum, kTokens, kInt4Tolerance);
  });
}

// Choosing each run's step must beat the best fixed one, which is off by kInt4Error.
TEST_P(Int4, IsADefaultOnlyWhenAskedForAndRoundsWell) {
  constexpr uint32_t kColumns = 512, kTokens = 150;
  const Slice input = builder_.input(kColumns);
  const Slice result = builder_.project(input, std::nullopt, {{random_.matrix(MQ4, 256, kColumns)}})[0];
  const Plan plan = std::move(builder_).finish();
  const auto error_with = [&](Precision precision) {
    Comparison comparison(*backend_, plan, {{.rows = kTokens, .context = kTokens}, precision});
    comparison.write(input, random_.normal(size_t{kTokens} * kColumns));
    comparison.run(batch_of({kTokens}));
    return relative_error(comparison, result, kTokens);
  };
  EXPECT_LT(error_with(Precision::Fast), 0.015);
  const double error = error_with(Precision::Int4);
  EXPECT_GT(error, kInt4Error / 2);
  EXPECT_LT(error, kInt4Error);
}

TEST_P(Int4, IsNotForOtherTypesOrForTheHead) {
  const Slice input = builder_.input(256);
  for (const WeightType type : {HFQ4_G256, MQ6, Q4_K})
    builder_.project(input, std::nullopt, {{random_.matrix(MQ4, 32, 256)}, {random_.matrix(type, 32, 256)}});
  const uint32_t others = builder_.next_op();
  builder_.pick(builder_.project(builder_.gather(input), std::nullopt, {{random_.matrix(MQ4, 64, 256)}})[0]);
  const Plan plan = std::move(builder_).finish();
  for (uint32_t op = 0; op < others; ++op) EXPECT_TRUE(int4_variants(plan.ops[op]).empty()) << op;
  const uint32_t head = others + 1;
  EXPECT_FALSE(is_eligible(int4_variants(plan.ops[head]).at(0), plan, head, Precision::Int4));
}

INSTANTIATE_TEST_SUITE_P(, Int4, testing::ValuesIn(and_hip({})), [](const auto& test) { return test.param; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Int4);

}  // namespace
}  // namespace ridge::test
