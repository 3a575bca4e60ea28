#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>

#include "base/arithmetic.h"
#include "ops/harness.h"
#include "support/scratch_folder.h"

namespace ridge::test {
namespace {

using enum WeightType;

struct MixtureShape {
  uint32_t width = 256;
  uint32_t hidden = 256;
  uint32_t routed = 8;
  uint32_t chosen = 3;
  uint32_t shared = 1;
  std::array<WeightType, 3> types{Q4_K, Q4_K, Q6_K};
  std::array<WeightType, 3> shared_types = types;
  bool renormalised = true;
  bool scaled_gelu = false;  // and a norm of the router's own
  bool biased = false;       // and gated with a clamp
};

// The errors of two products and a gate add up.
constexpr double kLeeway = 2;

class Experts : public testing::TestWithParam<std::string> {
 protected:
  // No token goes to routed expert 0, and every one to expert 1. The inputs' first column decides that.
  Mixture mixture(const MixtureShape& shape, Slice input, Slice output) {
    Mixture op{.input = input,
               .norm = random_.norm(shape.width),
               .chosen = shape.chosen,
               .shared = shape.shared,
               .renormalised = shape.renormalised,
               .output = output};
    for (float& weight : op.norm->weight) weight /= std::sqrt(static_cast<float>(shape.width));
    const uint32_t count = shape.routed + shape.shared;
    const auto router = std::make_shared<std::vector<float>>(random_.normal(size_t{count} * shape.width));
    for (uint32_t e = 0; e < count; ++e) {
      (*router)[size_t{e} * shape.width] = e == 0 ? -100 : e == 1 ? 8 : 0;
      if (e == 1) std::fill_n(&(*router)[shape.width + 1], shape.width - 1, 0.0F);
      const auto& [gate, up, down] = e < shape.routed ? shape.types : shape.shared_types;
      op.experts.push_back({random_.matrix(gate, shape.hidden, shape.width),
                            random_.matrix(up, shape.hidden, shape.width),
                            random_.matrix(down, shape.width, shape.hidden)});
    }
    op.router = {F32, count, shape.width, reinterpret_cast<const std::byte*>(router->data()), router};
    if (shape.biased) add_biases(op);
    if (!shape.scaled_gelu) return op;
    op.gating = Epilogue::GeluGated;
    op.expert_scales = random_.normal(count, 0.5F, 1);
    op.router_norm = op.norm;
    std::ranges::reverse(op.router_norm->weight);
    return op;
  }

  // They push many products past the gate's limit, and move the routes.
  void add_biases(Mixture& op) {
    op.gating = Epilogue::ClampGated;
    op.router_bias = random_.normal(op.experts.size());
    for (Expert& expert : op.experts) {
      expert.gate_bias = random_.normal(op.hidden(), 6);
      expert.up_bias = random_.normal(op.hidden(), 6);
      expert.down_bias = random_.normal(op.output.width, 100);
    }
  }

  // Each layer adds to a buffer of its own, so that rounding in one cannot change the routes of the next.
  Plan plan_of(const MixtureShape& shape, uint32_t layers = 1) {
    PlanBuilder builder;
    input_ = builder.input(shape.width);
    outputs_.clear();
    for (uint32_t i = 0; i < layers; ++i)
      builder.add_mixture(mixture(shape, input_, outputs_.emplace_back(builder.input(shape.width))));
    return std::move(builder).finish();
  }

  std::vector<float> inputs(uint32_t rows) {
    std::vector<float> values = random_.normal(size_t{rows} * input_.width);
    for (size_t i = 0; i < values.size(); i += input_.width)
      values[i] = 0.3F * std::sqrt(static_cast<float>(input_.width));
    return values;
  }

  void check_step(Comparison& comparison, uint32_t rows, double tolerance) {
    comparison.tested().poison();
    comparison.write(input_, inputs(rows));
    for (const Slice output : outputs_) comparison.write(output, random_.normal(size_t{rows} * output.width));
    comparison.run(batch_of({rows}));
    for (const Slice output : outputs_) comparison.expect_close(output, rows, tolerance * kLeeway);
  }

  void check_variants(const MixtureShape& shape, const std::vector<uint32_t>& widths, std::string_view prefix = "") {
    const Plan plan = plan_of(shape);
    const uint32_t most = std::ranges::max(widths);
    const Random start = random_;
    const std::vector<VariantInfo> variants =
        prefix.empty() ? variants_to_test(*backend_, plan.ops[0], 1) : backend_->variants(plan.ops[0]);
    // Where HIP has no tiles of that name, its last ones stand in.
    const auto is_named = [&](const VariantInfo& variant) { return variant.name.starts_with(prefix); };
    if (GetParam() == "hip" && std::ranges::none_of(variants, is_named)) prefix = variants.back().name;
    for (const VariantInfo& variant : variants) {
      if (GetParam() != "cpu" && !is_named(variant)) continue;
      SCOPED_TRACE(variant.name);
      random_ = start;
      Comparison comparison(*backend_, plan,
                            {{.rows = most, .context = most}, variant.precision, {{"experts", variant.name}}});
      for (const uint32_t rows : widths) check_step(comparison, rows, tolerance_of(variant));
    }
  }

  std::unique_ptr<Backend> backend_ = open_backend(GetParam());
  Random random_;
  Slice input_;
  std::vector<Slice> outputs_;
};

TEST_P(Experts, EveryKernelMatchesTheReferenceWithAnIdleExpertAndOneThatHasAllTokens) {
  check_variants({.width = 512}, {1, 135});
}

TEST_P(Experts, TypesMayDifferBetweenGateAndUpAndFromTheSharedExperts) {
  const MixtureShape shape{
      .width = 96, .hidden = 64, .shared = 2, .types{Q4_0, Q8_0, Q5_0}, .shared_types{Q8_0, F16, Q5_0}};
  check_variants(shape, {2}, "vec_int8");
  check_variants(shape, {19}, "f16_16");
}

TEST_P(Experts, TypesMayHaveTablesOrBeRotated) {
  const MixtureShape shape{.types{IQ3_XXS, IQ3_XXS, MQ4}, .shared_types{IQ4_XS, IQ4_XS, MQ4}};
  check_variants(shape, {2}, "vec_int8");
  check_variants(shape, {19}, "q8dot_16");
}

TEST_P(Experts, SizesMayBeOddAndWeightsNeedNotSumToOne) {
  const MixtureShape shape{
      .width = 36, .hidden = 20, .routed = 37, .chosen = 10, .shared = 0, .types{F16, F16, F16}, .renormalised = false};
  check_variants(shape, {3}, "vec_f32");
  check_variants(shape, {260}, "plain");
}

TEST_P(Experts, MayBeScaledAndGatedByGelu) {
  const MixtureShape shape{.width = 64, .hidden = 32, .shared = 0, .types{F16, F16, F16}, .scaled_gelu = true};
  check_variants(shape, {2}, "vec_f32");
  check_variants(shape, {19}, "f16_16");
}

// As in gpt-oss, the rows end within a unit.
TEST_P(Experts, MayHaveBiasesAndAClampedGate) {
  check_variants({.width = 320, .hidden = 96, .routed = 5, .shared = 0, .types{MXFP4, MXFP4, MXFP4}, .biased = true},
                 {2, 70});
}

TEST_P(Experts, BiasesFollowGateAndUpOfTwoTypes) {
  const MixtureShape shape{.width = 36, .hidden = 44, .types{F16, BF16, F16}, .biased = true};
  check_variants(shape, {2}, "vec_f32");
  check_variants(shape, {19}, "f16_16");
}

TEST_P(Experts, CommonTypesAndHundredsOfExpertsHaveCodeOfTheirOwn) {
  if (GetParam() != "hip") GTEST_SKIP() << "the others have one code for all";
  for (const WeightType type : {Q4_0, Q8_0, Q4_K, Q5_K, Q6_K, IQ4_XS, MXFP4, MQ4}) {
    SCOPED_TRACE(info(type).name);
    check_variants({.routed = 3, .chosen = 2, .shared = 0, .types{type, type, type}}, {1},
                   type == Q8_0 ? "vec" : "vec_int8_6");
  }
  for (const uint32_t routed : {256, 500, 1024}) {
    const MixtureShape shape{.width = 32, .hidden = 32, .routed = routed, .chosen = 32, .types{F16, F16, F16}};
    check_variants(shape, {2}, "vec_f32");
    check_variants(shape, {2}, "f16_16");
  }
}

// Rows have more than a unit, and end within one if their blocks allow. Floats leave an odd number of gate tiles.
TEST_P(Experts, TheCpuReadsEveryTypeInTheGpusTiles) {
  if (GetParam() != "cpu") GTEST_SKIP();
  for (const WeightTypeInfo& type : weight_types()) {
    SCOPED_TRACE(type.name);
    const MixtureShape shape{.width = round_up(300U, type.block_weights),
                             .hidden = round_up(44U, type.block_weights),
                             .routed = 2,
                             .chosen = 1,
                             .shared = 0,
                             .types{type.type, type.type, type.type}};
    check_variants(shape, {1, 2}, "every");
  }
}

INSTANTIATE_TEST_SUITE_P(, Experts, testing::ValuesIn(and_hip({"cpu", "vulkan"})),
                         [](const auto& each) { return each.param; });

class Offload : public Experts {
 protected:
  static constexpr MixtureShape kShape{.width = 64, .hidden = 64, .routed = 12, .types{Q8_0, Q8_0, Q8_0}};
  static constexpr uint32_t kLayers = 5;
  static constexpr uint32_t kWidest = 140;  // for which all experts are copied ahead
  static constexpr uint64_t kExpertBytes = 3 * 64 * 68;

  // With room for so many experts of each layer.
  LoadOptions options_with(uint32_t slots) {
    LoadOptions options{{.rows = kWidest, .outputs = 4, .context = kWidest}, Precision::Exact};
    options.memory_limit = backend_->memory_need(plan_, options).total() + slots * (kLayers - 2) * kExpertBytes;
    return options;
  }

  OffloadReport check_steps(const LoadOptions& options) {
    Comparison comparison(*backend_, plan_, options);
    for (const uint32_t rows : {1U, kWidest, 1U, 1U, 2U, 30U, 1U, kWidest, 1U})
      check_step(comparison, rows, kExactTolerance);
    return comparison.tested().offload().value_or(OffloadReport());
  }

  bool is_integrated() const { return backend_->device().kind == DeviceKind::IntegratedGpu; }

  Plan plan_ = plan_of(kShape, kLayers);
};

TEST_P(Offload, ResultsAreTheSameWhereverTheExpertsAre) {
  EXPECT_EQ(check_steps(options_with(100)).experts, 0);
  for (const uint32_t slots : {0, 3, 9}) {
    const OffloadReport report = check_steps(options_with(slots));
    EXPECT_EQ(report.cached, slots * kLayers);
    EXPECT_EQ(report.hits > 0, slots > 0);
    EXPECT_GT(report.copied_bytes, 0);
    EXPECT_FALSE(report.reads_file);
  }
}

// As most models' layers do. The cache replaces experts in these steps, so some arrive after the others have run.
TEST_P(Offload, ALayerMayAddToItsOwnInput) {
  PlanBuilder builder;
  outputs_.clear();
  for (uint32_t i = 0; i < kLayers; ++i) {
    input_ = outputs_.emplace_back(builder.input(kShape.width));
    builder.add_mixture(mixture(kShape, input_, input_));
  }
  plan_ = std::move(builder).finish();
  Comparison comparison(*backend_, plan_, options_with(kShape.chosen));
  const Random start = random_;
  for (int step = 0; step < 8; ++step) {
    random_ = start;
    check_step(comparison, 1, kExactTolerance);
  }
  EXPECT_EQ(comparison.tested().offload().value().copied_bytes > 0, !is_integrated());
}

TEST_P(Offload, EachBiasIsAddedOnceWhereverItsExpertIs) {
  MixtureShape shape = kShape;
  shape.biased = true;
  plan_ = plan_of(shape, kLayers);
  EXPECT_EQ(check_steps(options_with(3)).cached, 3 * kLayers);
}

TEST_P(Offload, AFixedSplitLeavesWholeLayersToEachSide) {
  LoadOptions options = options_with(100);
  options.offload.cpu_layers = 2;
  const OffloadReport report = check_steps(options);
  EXPECT_EQ(report.cached, 3 * kShape.routed);
  EXPECT_GT(report.cpu_routes, 0);
}

TEST_P(Offload, WorksWithLittleOrNoHostMemory) {
  const uint64_t all = kLayers * kShape.routed * kExpertBytes;
  LoadOptions options = options_with(3);
  options.offload.pinned_bytes = all / 2;
  EXPECT_LE(check_steps(options).pinned_bytes, all / 2);
  options.offload.host_bytes = 0;
  EXPECT_TRUE(check_steps(options).reads_file);
  options.offload.host_bytes = all / 2;
  EXPECT_TRUE(check_steps(options).reads_file);
}

TEST_P(Offload, RamHoldsEachExpertOnceAndNeedsOnlyTheUncached) {
  const uint64_t all = kLayers * kShape.routed * kExpertBytes;
  const uint64_t staging = all / 2;
  LoadOptions options = options_with(9);
  EXPECT_LE(check_steps(options).host_bytes, all + staging);
  options.offload.host_bytes = all / 4 + staging;
  const OffloadReport report = check_steps(options);
  EXPECT_FALSE(report.reads_file);
  EXPECT_LE(report.host_bytes, options.offload.host_bytes);
}

// RAM has room for one of each layer's cached experts. The others must be copied back before they can leave, and the
// wide step then multiplies what came back. The file's experts are erased, so that nothing can come from there.
TEST_P(Offload, TheCacheStillLearnsWhenRamLacksMostCachedExperts) {
  if (is_integrated()) GTEST_SKIP() << "its cache changes only between loads";
  constexpr uint32_t kSlots = 4;
  LoadOptions options = options_with(kSlots);
  options.offload.pinned_bytes = 0;
  options.offload.host_bytes = (kLayers * (kShape.routed - kSlots + 1) + 2) * kExpertBytes;
  Plan loaded = plan_;
  std::deque<std::vector<std::byte>> file;
  for (Op& op : loaded.ops) {
    for (Expert& expert : std::get<Mixture>(op).experts) {
      Matrix& down = expert.down;
      down.data = file.emplace_back(down.data, down.data + down.bytes()).data();
    }
  }
  Comparison comparison(*backend_, loaded, options, &plan_);
  for (std::vector<std::byte>& matrix : file) std::ranges::fill(matrix, std::byte{0});

  const Random start = random_;
  uint64_t hits = 0;
  for (int step = 0; step < 24; ++step) {
    random_ = start;
    hits = comparison.tested().offload().value().hits;
    check_step(comparison, 1, kExactTolerance);
  }
  EXPECT_EQ(comparison.tested().offload().value().hits - hits, kLayers * kShape.chosen);
  for (const uint32_t rows : {kWidest, 30U}) check_step(comparison, rows, kExactTolerance);
}

TEST_P(Offload, AMatvecForcedAtEveryWidthGetsTheCpusHelp) {
  LoadOptions options = options_with(0);
  options.offload.cpu_layers = kLayers;
  options.forced_variants["experts"] = "vec_f32";
  EXPECT_GT(check_steps(options).cpu_routes, 0);
}

TEST_P(Offload, TheCacheLearnsWhichExpertsAreBusyAndRemembersThem) {
  const ScratchFolder folder;
  LoadOptions options = options_with(kShape.chosen);
  options.offload.usage_folder = folder.path.string();
  const std::vector<float> token = inputs(1);
  const auto hits_of_a_step = [&](Program& program) {
    const uint64_t before = program.offload().value_or(OffloadReport()).hits;
    program.write(input_, 0, token);
    program.run(batch_of({1}));
    return program.offload().value_or(OffloadReport()).hits - before;
  };
  std::unique_ptr<Program> program = backend_->load(plan_, options);
  EXPECT_LT(hits_of_a_step(*program), kLayers * kShape.chosen);
  for (int step = 0; step < 6; ++step) hits_of_a_step(*program);
  // An integrated GPU keeps no second copy to swap from, so it only learns for the next load.
  EXPECT_EQ(hits_of_a_step(*program) == kLayers * kShape.chosen, !is_integrated());
  program.reset();
  EXPECT_EQ(hits_of_a_step(*backend_->load(plan_, options)), kLayers * kShape.chosen);
}

// The reference gets zeros in place of the down matrix of each expert that is uncached and ranked last.
TEST_P(Offload, TailSkipDropsOnlyUncachedExpertsOfLateRanksAndOnlyInDecoding) {
  constexpr uint32_t kSlots = 6;
  LoadOptions options = options_with(kSlots);
  options.offload.tail_skip = kShape.chosen - 1;
  const std::vector<float> token = inputs(1);
  const std::vector<std::byte> zeros(kExpertBytes);
  Plan pruned = plan_;
  uint32_t dropped = 0;
  for (Op& each : pruned.ops) {
    auto& op = std::get<Mixture>(each);
    std::vector<std::pair<float, uint32_t>> ranking;
    for (uint32_t e = 0; e < op.routed(); ++e) {
      const auto* weights = reinterpret_cast<const float*>(op.router.row(e));
      float logit = 0;
      for (uint32_t i = 0; i < kShape.width; ++i) logit += weights[i] * op.norm->weight[i] * token[i];
      ranking.emplace_back(-logit, e);
    }
    std::ranges::sort(ranking);
    if (const uint32_t last = ranking[op.chosen - 1].second; last >= kSlots) {
      op.experts[last].down.data = zeros.data();
      ++dropped;
    }
  }
  ASSERT_GT(dropped, 0);
  ASSERT_LT(dropped, kLayers);

  for (const bool decoding : {true, false}) {
    Comparison comparison(*backend_, plan_, options, decoding ? &pruned : &plan_);
    comparison.write(input_, token);
    for (const Slice output : outputs_) comparison.write(output, std::vector<float>(output.width));
    Batch batch = batch_of({1});
    if (decoding) batch.outputs.emplace_back();
    comparison.run(batch);
    for (const Slice output : outputs_) comparison.expect_close(output, 1, kExactTolerance * kLeeway);
    EXPECT_EQ(comparison.tested().offload().value_or(OffloadReport()).dropped_routes, decoding ? dropped : 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, Offload, testing::ValuesIn(and_hip({"vulkan"})),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace ridge::test
