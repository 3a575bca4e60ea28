// Ops that round their results for the product that reads them next.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "ops/harness.h"

namespace ridge::test {
namespace {

using enum WeightType;

constexpr uint32_t kWidth = 512;

// The errors of two products add up.
constexpr double kTolerance = 2 * kExactTolerance;

class RoundedAhead : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    PlanBuilder builder;
    builder.project(builder.input(kWidth), std::nullopt, {{random_.matrix(Q4_K, 32, kWidth)}});
    const std::vector<VariantInfo> offered = backend_->variants(std::move(builder).finish().ops[0]);
    if (std::ranges::count(offered, "direct_4", &VariantInfo::name) == 0)
      GTEST_SKIP() << "the kernels do not handle this device's matrices";
  }

  Slice last_product(Slice input, std::optional<Norm> norm = {}) {
    return builder_.project(input, std::move(norm), {{random_.matrix(Q4_K, 64, input.width)}})[0];
  }

  // Only the first op may need a dispatch for rounding.
  template <class Fill>
  void check(Slice result, double tolerance, Fill fill, const std::pair<std::string, std::string>& first_variant = {}) {
    const Plan plan = std::move(builder_).finish();
    LoadOptions options{.capacity = {.rows = 35, .context = 64}, .forced_variants = {{"project", "direct_4"}}};
    if (!first_variant.first.empty()) options.forced_variants.insert(first_variant);
    Comparison comparison(*backend_, plan, options);
    const std::vector<uint32_t> pages{0};
    const auto batch = [&](uint32_t rows) {
      return Batch{.tokens = std::vector<uint32_t>(rows), .spans = {{.rows = rows, .pages = pages}}};
    };
    for (const uint32_t rows : {5, 11, 35}) {
      SCOPED_TRACE(rows);
      comparison.tested().poison();
      fill(comparison, rows);
      comparison.run(batch(rows));
      comparison.expect_close(result, rows, tolerance);
    }
    for (const KernelTime& time : comparison.tested().run_timed(batch(5)))
      EXPECT_TRUE(time.op == 0 || time.kernel != "round_units") << "op " << time.op;
  }

  void check(Slice result, double tolerance, const std::vector<Slice>& inputs,
             const std::pair<std::string, std::string>& first_variant = {}) {
    const auto fill = [&](Comparison& comparison, uint32_t rows) {
      for (const Slice input : inputs) comparison.write(input, random_.normal(size_t{rows} * input.width));
    };
    check(result, tolerance, fill, first_variant);
  }

  void check_delta(uint32_t value_size) {
    DeltaNet op{.key_heads = 2, .value_heads = 256 / value_size, .key_size = 32, .value_size = value_size, .taps = 4};
    op.mixed = builder_.input(2 * 2 * 32 + 256);
    op.gate = builder_.input(256);
    op.alpha = builder_.input(op.value_heads);
    op.beta = builder_.input(op.value_heads);
    op.convolution = random_.normal(size_t{op.mixed.width} * op.taps, 0.6F);
    op.decay_rate.assign(op.value_heads, -0.5F);
    op.decay_bias = random_.normal(op.value_heads);
    op.norm = random_.norm(value_size);
    check(last_product(builder_.delta_net(op)), kTolerance, std::vector{op.mixed, op.gate, op.alpha, op.beta},
          {"delta", "recurrent"});
  }

  std::unique_ptr<Backend> backend_ = open_backend(GetParam());
  Random random_;
  PlanBuilder builder_;
};

TEST_P(RoundedAhead, AResidualMayHaveValuesOfAnySize) {
  const Slice input = builder_.input(kWidth);
  const Slice sum = builder_.input(kWidth);
  builder_.add_projection(sum, input, random_.matrix(Q4_K, kWidth, kWidth));
  Norm norm = random_.norm(kWidth);
  norm.epsilon = 1e-30F;
  // Row 1 is far beyond f16's range and row 2 far below it. Row 3 has one value beyond it, which the norm's weight
  // brings to the size of the others, and row 4 one that stays beyond it.
  norm.weight[300] = 1e-4F;
  check(last_product(sum, norm), kTolerance, [&](Comparison& comparison, uint32_t rows) {
    for (const Slice slice : {input, sum}) {
      std::vector<float> values = random_.normal(size_t{rows} * kWidth);
      for (size_t i = kWidth; i < size_t{3} * kWidth; ++i) values[i] *= i < size_t{2} * kWidth ? 1e6F : 1e-9F;
      if (slice == sum) values[3 * kWidth + 300] = values[4 * kWidth + 77] = 1e5F;
      comparison.write(slice, values);
    }
  });
}

TEST_P(RoundedAhead, GroupsOfOneTokenMayHaveDifferentScales) {
  const Slice input = builder_.input(kWidth);
  const Slice sum = builder_.input(kWidth);
  builder_.add_projection(sum, input, random_.matrix(Q4_K, kWidth, kWidth));
  // The scale changes at 2,048, so about every other group passes it.
  check(last_product(sum), kTolerance, [&](Comparison& comparison, uint32_t rows) {
    comparison.write(input, random_.normal(size_t{rows} * kWidth));
    comparison.write(sum, random_.normal(size_t{rows} * kWidth, 1000));
  });
}

TEST_P(RoundedAhead, ByAGate) {
  const Slice input = builder_.input(256);
  const Slice hidden =
      builder_.gate(input, random_.norm(256), random_.matrix(Q4_K, 256, 256), random_.matrix(Q4_K, 256, 256));
  check(last_product(hidden), kTolerance, std::vector{input});
}

TEST_P(RoundedAhead, ByAGateOfTwoTypes) {
  const Slice input = builder_.input(256);
  const Slice hidden =
      builder_.gate(input, random_.norm(256), random_.matrix(Q5_K, 256, 256), random_.matrix(Q4_K, 256, 256));
  check(last_product(hidden), kTolerance, std::vector{input});
}

TEST_P(RoundedAhead, ByAttention) {
  Attention op{.heads = 4, .kv_heads = 2, .head_size = 64};
  op.query = builder_.input(256);
  op.key = builder_.input(128);
  op.value = builder_.input(128);
  check(last_product(builder_.attend(op)), kTolerance, std::vector{op.query, op.key, op.value});
}

TEST_P(RoundedAhead, ByTheDeltaRule) { check_delta(32); }

TEST_P(RoundedAhead, ByTheDeltaRuleInPartsOfHeads) { check_delta(64); }

TEST_P(RoundedAhead, ByExperts) {
  const Slice input = builder_.input(256);
  Mixture op{.input = input, .chosen = 2, .output = builder_.input(256)};
  const auto router = std::make_shared<std::vector<float>>(random_.normal(size_t{2} * 256, 0.1F));
  op.router = {F32, 2, 256, reinterpret_cast<const std::byte*>(router->data()), router};
  for (int i = 0; i < 2; ++i)
    op.experts.push_back(
        {random_.matrix(Q4_K, 256, 256), random_.matrix(Q4_K, 256, 256), random_.matrix(Q4_K, 256, 256)});
  builder_.add_mixture(op);
  check(last_product(op.output, random_.norm(256)), kTolerance, std::vector{input, op.output}, {"experts", "vec_f32"});
}

// The first rounds for a product without a norm, and the second for one with.
TEST_P(RoundedAhead, ByABlocksConvolutions) {
  const Slice x = builder_.input(kWidth);
  const Slice changes = builder_.input(64);
  const Slice middle = builder_.input(kWidth);
  const std::vector<float> base = random_.normal(size_t{2} * kWidth);
  builder_.append(BlockConvolution{x, random_.norm(kWidth), changes, base, 16, false, middle});
  const Slice branch = builder_.project(middle, {}, {{random_.matrix(Q4_K, kWidth, kWidth)}})[0];
  builder_.append(BlockConvolution{branch, {}, changes, base, 16, true, x});
  check(last_product(x, random_.norm(kWidth)), kTolerance, {x, changes});
}

INSTANTIATE_TEST_SUITE_P(, RoundedAhead, testing::Values("vulkan"), [](const auto& test) { return test.param; });

}  // namespace
}  // namespace ridge::test
