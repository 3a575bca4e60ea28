#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "ops/harness.h"

namespace ridge::test {
namespace {

using enum WeightType;

class Types : public testing::TestWithParam<std::string> {
 protected:
  // A software driver takes a second to compile a kernel, so there only the embeddings decode every type.
  bool compiles_slowly() const { return backend_->device().kind == DeviceKind::SoftwareGpu; }

  static std::string backend_name() { return GetParam().substr(0, GetParam().find('_')); }

  Matrix scaled(Matrix matrix) {
    std::vector<float> scales = random_.normal(matrix.columns, 0.2F);
    for (float& scale : scales) scale = std::exp(scale);
    matrix.input_scales = std::make_shared<std::vector<float>>(std::move(scales));
    return matrix;
  }

  // Runs one variant of each kernel or, on a software driver, of a few.
  void check_variants(const Plan& plan, const std::vector<Slice>& results, const std::set<std::string>& few,
                      double leeway = 1) {
    const auto& op = std::get<Project>(plan.ops[0]);
    std::vector<VariantInfo> variants = backend_->variants(op);
    std::ranges::reverse(variants);
    std::set<std::string> kernels;
    const Random start = random_;
    for (const VariantInfo& variant : variants) {
      const std::string kernel =
          variant.name.substr(0, variant.name.find_first_of('_', variant.name.starts_with("vec") ? 4 : 0));
      if (!kernels.insert(kernel).second || (compiles_slowly() && !few.contains(kernel))) continue;
      SCOPED_TRACE(variant.name);
      random_ = start;
      const uint32_t rows = kernel.starts_with("vec") ? 1 : 5;
      Comparison comparison(*backend_, plan,
                            {{.rows = rows, .context = rows}, variant.precision, {{"project", variant.name}}});
      comparison.write(op.input, random_.normal(size_t{rows} * op.input.width));
      comparison.run(batch_of({rows}));
      const double tolerance = tolerance_of(variant);
      for (const Slice result : results) comparison.expect_close(result, rows, tolerance * leeway);
    }
  }

  void check_parts(std::vector<Project::Part> parts, const std::optional<Norm>& norm,
                   const std::set<std::string>& few = {}) {
    PlanBuilder builder;
    const Slice input = builder.input(parts[0].weight.columns);
    const std::vector<Slice> results = builder.project(input, norm, std::move(parts));
    check_variants(std::move(builder).finish(), results, few);
  }

  std::unique_ptr<Backend> backend_ = open_backend(backend_name());
  Random random_;
};

// A row of three blocks, which for the small ones ends within a unit.
uint32_t odd_width(const WeightTypeInfo& type) { return 3 * std::max(type.block_weights, 32U); }

TEST_P(Types, EmbedDecodesEveryTypeExactly) {
  PlanBuilder builder;
  std::vector<Slice> results{builder.embed(scaled(random_.matrix(MQ4, 67, 256)))};
  for (const WeightTypeInfo& type : weight_types()) {
    results.push_back(builder.embed(random_.matrix(type.type, 67, odd_width(type))));
  }
  const Plan plan = std::move(builder).finish();
  Comparison comparison(*backend_, plan, {{.rows = 4, .context = 4}});
  Batch batch = batch_of({4});
  batch.tokens = {66, 0, 33, 31};
  comparison.run(batch);
  for (size_t i = 0; i < results.size(); ++i) {
    const WeightTypeInfo& type = info(std::get<Embed>(plan.ops[i]).table.type);
    SCOPED_TRACE(type.name);
    comparison.expect_close(results[i], 4, type.rotated ? 4e-6 : 1e-6);  // the rotation's sums come in another order
  }
}

// The parameter is the back end's name, an underscore, and the type's number in weight_types().
class EachType : public Types {};

TEST_P(EachType, IsMultipliedByEveryKernel) {
  if (compiles_slowly()) GTEST_SKIP() << "all types together take minutes on a software driver";
  const WeightTypeInfo& type = weight_types()[std::stoul(GetParam().substr(backend_name().size() + 1))];
  SCOPED_TRACE(type.name);
  check_parts({{random_.matrix(type.type, 70, odd_width(type))}}, std::nullopt);
}

// HIP has code of its own for common types, where the row has whole units. It differs with the number of tokens, and
// with whether a bank has other types.
TEST_P(Types, CommonTypesAreMultipliedAloneAndBesideOthers) {
  if (GetParam() != "hip") GTEST_SKIP() << "the others have one code for all";
  for (const WeightType type :
       {Q4_0, Q5_0, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ3_XXS, IQ3_S, IQ4_NL, IQ4_XS, MQ4, MQ4_V2, F16, F32}) {
    PlanBuilder builder;
    const Slice input = builder.input(1280);
    const Matrix matrix = random_.matrix(type, 32, input.width);
    const Matrix other = random_.matrix(info(type).rotated ? MQ6 : Q4_1, 32, input.width);
    std::vector<Slice> results = builder.project(input, random_.norm(input.width), {{matrix}, {other}});
    results.push_back(builder.project(input, std::nullopt, {{matrix}})[0]);
    const Plan plan = std::move(builder).finish();
    for (const std::string variant : {"vec_int8_4", "vec_f32_4", "wide_8"}) {
      SCOPED_TRACE(std::string(info(type).name) + " in " + variant);
      const bool exact = variant == "vec_f32_4";
      Comparison comparison(
          *backend_, plan,
          {{.rows = 4, .context = 4}, exact ? Precision::Exact : Precision::Fast, {{"project", variant}}});
      for (uint32_t rows = variant == "wide_8" ? 4 : 1; rows <= 4; rows *= 2) {
        comparison.write(input, random_.normal(size_t{rows} * input.width));
        comparison.run(batch_of({rows}));
        for (const Slice result : results)
          comparison.expect_close(result, rows, exact ? kExactTolerance : kFastTolerance);
      }
    }
  }
}

// Their tables do not fit into one dispatch's shared memory.
TEST_P(Types, PartsMayMixCodings) {
  std::vector<Project::Part> parts;
  for (const WeightType type : {Q2_K, IQ1_M, IQ4_XS, IQ2_S}) parts.push_back({random_.matrix(type, 40, 512)});
  check_parts(std::move(parts), random_.norm(512), {"vec_int8", "wide", "f16"});
}

TEST_P(Types, PartsMayWantDifferentInputs) {
  check_parts({{random_.matrix(MQ4, 40, 512)}, {scaled(random_.matrix(HFQ4_G256, 40, 512))}}, std::nullopt,
              {"vec_f32", "direct", "f16", "dot"});
}

// A product of two products has long tails, hence the leeway.
TEST_P(Types, RotatedGatesMayHaveScalesOfTheirOwn) {
  PlanBuilder builder;
  const Slice result = builder.gate(builder.input(768), random_.norm(768), scaled(random_.matrix(MQ4_V2, 90, 768)),
                                    scaled(random_.matrix(MQ4_V2, 90, 768)));
  check_variants(std::move(builder).finish(), {result}, {"vec_int8"}, 3);
}

TEST_P(Types, WeightsTakeHardlyMoreThanInTheFile) {
  const auto need = [&](const Matrix& matrix) {
    PlanBuilder builder;
    builder.project(builder.input(matrix.columns), std::nullopt, {{matrix}});
    return backend_->memory_need(std::move(builder).finish(), {{.rows = 1, .context = 1}, Precision::Exact}).weights;
  };
  for (const WeightTypeInfo& type : weight_types()) {
    const Matrix matrix{type.type, 12288, 4096};
    EXPECT_GE(need(matrix), matrix.bytes()) << type.name;
    EXPECT_LE(need(matrix), matrix.bytes() * 1.03) << type.name;
  }
}

std::vector<std::string> backends_with_types() {
  std::vector<std::string> names;
  for (const std::string& backend : and_hip({"cpu", "vulkan"})) {
    for (size_t i = 0; i < weight_types().size(); ++i) names.push_back(backend + "_" + std::to_string(i));
  }
  return names;
}

std::string name_of(const testing::TestParamInfo<std::string>& test) { return test.param; }

INSTANTIATE_TEST_SUITE_P(, Types, testing::ValuesIn(and_hip({"cpu", "vulkan"})), name_of);
INSTANTIATE_TEST_SUITE_P(, EachType, testing::ValuesIn(backends_with_types()), name_of);

}  // namespace
}  // namespace ridge::test
