// Ops whose work is divided: into slices of weights, splits of columns, outliers and the rest, or passes.

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

#include "backend/hip/hip_backend.h"
#include "backend/vulkan/vulkan_backend.h"
#include "ops/harness.h"

namespace ridge::test {
namespace {

using enum WeightType;

class DividedWork : public testing::TestWithParam<std::string> {
 protected:
  static std::unique_ptr<Backend> open_gpu(uint64_t largest_buffer, const gpu::BackendOptions& options = {}) {
    if (GetParam() == "hip") return make_hip_backend(0, {.largest_buffer = largest_buffer}, options);
    return make_vulkan_backend(0, {.largest_buffer = largest_buffer}, options);
  }

  Random random_;
  PlanBuilder builder_;
};

// With no memory to keep them, the int8 weights pass through both slices, and the first one twice.
TEST_P(DividedWork, SplitsAndSlicesAddUp) {
  constexpr uint32_t kColumns = 1536, kTokens = 19;
  const Slice input = builder_.input(kColumns);
  const auto results = builder_.project(
      input, random_.norm(kColumns),
      {{random_.matrix(Q4_K, 700, kColumns), random_.normal(700, 20)}, {random_.matrix(Q6_K, 50, kColumns)}});
  const Plan plan = std::move(builder_).finish();
  const auto gpu = open_gpu(1 << 20);
  const std::vector<float> values = random_.normal(size_t{kTokens} * kColumns);
  for (const VariantInfo& variant : gpu->variants(plan.ops[0])) {
    if (!variant.name.ends_with("_split") && variant.name != "dot_64x64") continue;
    SCOPED_TRACE(variant.name);
    Comparison comparison(*gpu, plan,
                          {{.rows = kTokens, .context = kTokens}, variant.precision, {{"project", variant.name}}, 0});
    comparison.write(input, values);
    comparison.run(batch_of({kTokens}));
    for (const Slice result : results) comparison.expect_close(result, kTokens, tolerance_of(variant));
  }
}

// The residual cancels the outliers' share, as it does in a model's last layers, and leaves their errors in plain view.
void check_outliers(Backend& gpu, WeightType type) {
  constexpr uint32_t kColumns = 1024, kRows = 70, kTokens = 4;
  Random random;
  PlanBuilder builder;
  const Slice sum = builder.input(kRows);
  const Slice input = builder.input(kColumns);
  builder.add_projection(sum, input, random.matrix(type, kRows, kColumns));
  const Plan plan = std::move(builder).finish();

  std::vector<float> outliers(size_t{kTokens} * kColumns);
  outliers[777] = 3000;
  for (uint32_t i = 0; i < 7; ++i) outliers[2 * kColumns + i * 147] = i % 2 == 0 ? 2000 : -2000;
  outliers.back() = -5000;
  std::vector<float> values = random.normal(outliers.size());
  std::ranges::transform(values, outliers, values.begin(), std::plus());

  for (const VariantInfo& variant : variants_to_test(gpu, plan.ops[0], 2)) {
    if (!variant.rounds_weights || variant.precision != Precision::Fast) continue;
    SCOPED_TRACE(variant.name);
    Comparison comparison(gpu, plan,
                          {{.rows = kTokens, .context = kTokens}, Precision::Fast, {{"project", variant.name}}});
    std::vector<float> residual(size_t{kTokens} * kRows);
    comparison.write(sum, residual);
    comparison.write(input, outliers);
    comparison.reference().run(batch_of({kTokens}));
    comparison.reference().read(sum, 0, residual);
    std::ranges::transform(residual, residual.begin(), std::negate());

    comparison.write(sum, residual);
    comparison.write(input, values);
    comparison.run(batch_of({kTokens}));
    comparison.expect_close(sum, kTokens, kFastTolerance);
  }
}

TEST_P(DividedWork, OutliersDoNotSwampTheRest) { check_outliers(*open_backend(GetParam()), Q4_K); }
TEST_P(DividedWork, OutliersDoNotSwampTheRestOfARotatedType) { check_outliers(*open_backend(GetParam()), MQ4); }

TEST_P(DividedWork, AttentionInPassesGivesTheSameBits) {
  constexpr uint32_t kTokens = 200, kHeads = 32, kHead = 64;
  const Slice heads = builder_.input(kHeads * kHead);
  const Slice result = builder_.attend({heads, heads, heads, kHeads, kHeads, kHead});
  const Plan plan = std::move(builder_).finish();
  const std::vector<float> values = random_.normal(size_t{kTokens} * heads.width, 0.5F);
  const std::vector<uint32_t> pages{2, 0, 3, 1};
  const auto run = [&](Backend& gpu, const VariantInfo& variant) {
    const auto program = gpu.load(
        plan, {{.rows = kTokens, .context = 256, .pages = 4}, Precision::Exact, {{"attention", variant.name}}});
    program->poison();
    program->write(heads, 0, values);
    program->run({std::vector<uint32_t>(kTokens), {{.rows = kTokens, .pages = pages}}});
    std::vector<float> found(values.size());
    program->read(result, 0, found);
    return found;
  };
  const auto patient = open_gpu(UINT64_MAX, {.submission_seconds = 1e6});
  std::vector<VariantInfo> variants = patient->variants(plan.ops[0]);
  if (GetParam() == "vulkan")
    std::erase_if(variants, [](const VariantInfo& variant) { return !variant.name.starts_with("direct"); });
  if (variants.empty()) GTEST_SKIP() << "the kernels do not handle this device's matrices";
  for (const VariantInfo& variant : variants) {
    const auto hasty = open_gpu(UINT64_MAX, {.submission_seconds = 6e-5});
    EXPECT_TRUE(run(*hasty, variant) == run(*patient, variant)) << variant.name;
  }
}

// Only one head's cache fits in a buffer.
TEST_P(DividedWork, SinksFollowTheirHeadsIntoShards) {
  constexpr uint32_t kTokens = 3, kHeads = 2, kHead = 64;
  const Slice heads = builder_.input(kHeads * kHead);
  const Slice result = builder_.attend({.query = heads,
                                        .key = heads,
                                        .value = heads,
                                        .heads = kHeads,
                                        .kv_heads = kHeads,
                                        .head_size = kHead,
                                        .sinks = {-3, 9}});
  const Plan plan = std::move(builder_).finish();
  const auto gpu = open_gpu(4 << 20);
  Comparison comparison(
      *gpu, plan, {{.rows = kTokens, .context = 64, .pages = 400}, Precision::Exact, {{"attention", "plain_16"}}});
  comparison.write(heads, random_.normal(size_t{kTokens} * heads.width));
  const std::vector<uint32_t> pages{399};
  comparison.run({std::vector<uint32_t>(kTokens), {{.rows = kTokens, .pages = pages}}});
  comparison.expect_close(result, kTokens, 3 * kExactTolerance);
}

// A tile that ran in two passes would be added to the residual twice.
TEST_P(DividedWork, AProductInPassesAddsEachTileOnce) {
  constexpr uint32_t kColumns = 256, kRows = 330, kTokens = 5;
  const Slice sum = builder_.input(kRows);
  const Slice input = builder_.input(kColumns);
  builder_.add_projection(sum, input, random_.matrix(Q4_K, kRows, kColumns));
  const Plan plan = std::move(builder_).finish();
  const auto hasty = open_gpu(UINT64_MAX, {.submission_seconds = 2.5e-7});
  const std::string tiled = GetParam() == "hip" ? hasty->variants(plan.ops[0]).back().name : "plain_64x64";
  Comparison comparison(*hasty, plan, {{.rows = kTokens, .context = kTokens}, Precision::Exact, {{"project", tiled}}});
  comparison.write(sum, random_.normal(size_t{kTokens} * kRows));
  comparison.write(input, random_.normal(size_t{kTokens} * kColumns));
  comparison.run(batch_of({kTokens}));
  comparison.expect_close(sum, kTokens, kExactTolerance);
}

INSTANTIATE_TEST_SUITE_P(, DividedWork, testing::ValuesIn(and_hip({"vulkan"})),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace ridge::test
