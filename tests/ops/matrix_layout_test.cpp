// Recognising which lane holds which element of a matrix, and what happens when that goes wrong.

#include "backend/gpu/matrix_layout.h"

#include <gtest/gtest.h>

#include <functional>

#include "backend/vulkan/vulkan_backend.h"
#include "ops/harness.h"
#include "tune/check.h"

namespace ridge::test {
namespace {

using gpu::MatrixLayout;
using gpu::MatrixLayouts;
using gpu::ProbedMatrices;

ProbedMatrices::Elements elements(int count, const std::function<int(int lane, int element)>& index) {
  ProbedMatrices::Elements all{};
  for (int lane = 0; lane < 32; ++lane) {
    for (int e = 0; e < 16; ++e) all.at(lane).at(e) = e < count ? index(lane, e) : -1;
  }
  return all;
}

ProbedMatrices in_quads() {
  const auto all =
      elements(8, [](int lane, int e) { return (lane / 4 + e / 4 * 8) * 16 + lane % 4 * 2 + e % 4 / 2 * 8 + e % 2; });
  return {all, all, all};
}

ProbedMatrices in_halves() {
  const auto operand = elements(8, [](int lane, int e) { return lane % 16 * 16 + lane / 16 * 8 + e; });
  return {operand, operand, elements(8, [](int lane, int e) { return (lane / 16 * 8 + e) * 16 + lane % 16; })};
}

ProbedMatrices repeated() {
  const auto operand = elements(16, [](int lane, int e) { return lane % 16 * 16 + e; });
  return {operand, operand, elements(8, [](int lane, int e) { return (2 * e + lane / 16) * 16 + lane % 16; })};
}

TEST(MatrixLayouts, ThoseOfGpusAreRecognised) {
  EXPECT_EQ(recognise_layout(in_quads()), (MatrixLayout{4, true, false, false, 2, 0x9810, 0x9810, 0xba983210}));
  EXPECT_EQ(recognise_layout(in_halves()), (MatrixLayout{2, false, false, true, 8, 0x3210, 0x3210, 0x76543210}));
  EXPECT_EQ(recognise_layout(repeated()), (MatrixLayout{2, false, true, true, 1, 0x76543210, 0x76543210, 0x76543210}));
  EXPECT_FALSE(has_a_line_in_each_lane(in_quads()));
  EXPECT_TRUE(has_a_line_in_each_lane(in_halves()));
  EXPECT_TRUE(has_a_line_in_each_lane(repeated()));
}

TEST(MatrixLayouts, OneStrayElementIsEnoughToRefuseOne) {
  EXPECT_FALSE(recognise_layout(ProbedMatrices()));
  for (const ProbedMatrices& known : {in_quads(), in_halves(), repeated()}) {
    for (const auto matrix : {&ProbedMatrices::left, &ProbedMatrices::right, &ProbedMatrices::sums}) {
      for (size_t lane = 0; lane < 32; ++lane) {
        ProbedMatrices probed = known;
        std::swap((probed.*matrix).at(lane).at(lane % 8), (probed.*matrix).at(lane).at((lane + 3) % 8));
        EXPECT_FALSE(recognise_layout(probed)) << lane;
      }
    }
  }
}

class ProbedLayout : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    PlanBuilder builder;
    const Slice input = builder.input(512);
    const std::vector<Slice> heads = builder.project(input, std::nullopt,
                                                     {{random_.matrix(WeightType::Q4_K, 128, 512)},
                                                      {random_.matrix(WeightType::Q4_K, 64, 512)},
                                                      {random_.matrix(WeightType::Q4_K, 64, 512)}});
    builder.attend({heads[0], heads[1], heads[2], 2, 1, 64});
    plan_ = std::move(builder).finish();
  }

  static std::unique_ptr<Backend> gpu_with(std::function<void(MatrixLayouts&)> edit) {
    return make_vulkan_backend(0, {.edit_layouts = std::move(edit)});
  }

  // The first direct variant of the op, or nothing, which leaves the default.
  std::string direct_variant(const Backend& gpu, uint32_t op) const {
    for (const VariantInfo& variant : gpu.variants(plan_.ops[op])) {
      if (variant.name.starts_with("direct")) return variant.name;
    }
    return {};
  }

  bool passes_the_tuners_check(Backend& gpu, uint32_t op) const {
    const Group group{op};
    const Trial trial(plan_, {&group, 1}, 0);
    const std::unique_ptr<Check> check = make_check(trial);
    const auto program = gpu.load(trial.plan(), {trial.capacity(kLargestCheckedBatch),
                                                 Precision::Exact,
                                                 {{std::string(op_name(plan_.ops[op])), direct_variant(gpu, op)}}});
    trial.write_inputs(*program, kLargestCheckedBatch);
    return check->first_errors(*program)[0] <= check->tolerance(Precision::Exact);
  }

  Random random_;
  Plan plan_;
};

TEST_P(ProbedLayout, WithoutOneOtherKernelsRun) {
  const auto gpu = gpu_with([](MatrixLayouts& layouts) { layouts = {}; });
  for (const uint32_t op : {0, 1}) {
    EXPECT_EQ(direct_variant(*gpu, op), "");
    EXPECT_TRUE(passes_the_tuners_check(*gpu, op));
  }
}

TEST_P(ProbedLayout, TheTunersCheckCatchesAWrongOne) {
  const auto right = gpu_with({});
  if (direct_variant(*right, 0).empty()) GTEST_SKIP() << "the kernels do not handle this device's matrices";
  const auto wrong = gpu_with([](MatrixLayouts& layouts) {
    if (layouts.f16) layouts.f16->right_pairs ^= 0x11;
  });
  for (const uint32_t op : {0, 1}) {
    EXPECT_TRUE(passes_the_tuners_check(*right, op));
    EXPECT_FALSE(passes_the_tuners_check(*wrong, op));
  }
}

INSTANTIATE_TEST_SUITE_P(, ProbedLayout, testing::Values("vulkan"), [](const auto& test) { return test.param; });

}  // namespace
}  // namespace ridge::test
