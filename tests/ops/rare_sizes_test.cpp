// Sizes at which the small kernels and the delta rule take paths that no small model does.

#include <gtest/gtest.h>

#include "ops/harness.h"

namespace ridge::test {
namespace {

class RareSizes : public testing::TestWithParam<std::string> {
 protected:
  void run(Comparison& comparison, const Batch& batch, const std::vector<Slice>& inputs) {
    for (const Slice slice : inputs) comparison.write(slice, random_.normal(batch.tokens.size() * slice.width));
    comparison.run(batch);
  }

  // Reads a prompt, verifies drafts, keeps some, and goes on from there.
  void check_drafts(DeltaNet op, uint32_t prompt, double tolerance) {
    op.mixed = builder_.input(2 * op.key_heads * op.key_size + op.value_heads * op.value_size);
    op.gate = builder_.input(op.value_heads * op.value_size);
    op.alpha = builder_.input(op.value_heads);
    op.beta = builder_.input(op.value_heads);
    op.convolution = random_.normal(size_t{op.mixed.width} * op.taps, 0.6F);
    op.decay_rate.assign(op.value_heads, -0.05F);
    op.decay_bias = random_.normal(op.value_heads);
    op.norm = random_.norm(op.value_size);
    const Slice result = builder_.delta_net(op);
    const Plan plan = std::move(builder_).finish();
    Comparison comparison(*backend_, plan,
                          {{.rows = prompt, .spans = 2, .context = 99, .slots = 2, .verified_rows = 32}});
    const auto check = [&](const Batch& batch) {
      run(comparison, batch, {op.mixed, op.gate, op.alpha, op.beta});
      comparison.expect_close(result, batch.tokens.size(), tolerance);
    };
    check({std::vector<uint32_t>(prompt), {{prompt, 0, 1}}});
    Batch drafts{std::vector<uint32_t>(24), {{21, prompt, 1}, {3, 0, 0}}, {}, Pass::Verify};
    check(drafts);
    drafts.pass = Pass::Keep;
    drafts.spans[0].kept = 18;
    drafts.spans[1].kept = 1;
    comparison.run(drafts);
    check({std::vector<uint32_t>(2), {{1, prompt + 18, 1}, {1, 1, 0}}});
  }

  std::unique_ptr<Backend> backend_ = open_backend(GetParam());
  Random random_;
  PlanBuilder builder_;
};

TEST_P(RareSizes, TheDeltaRuleKeepsManyDrafts) {
  check_drafts({.key_heads = 1, .value_heads = 2, .key_size = 128, .value_size = 128, .taps = 4}, 67,
               5 * kExactTolerance);
}

TEST_P(RareSizes, TheDeltaRuleTakesEightTapsAndASigmoidGate) {
  check_drafts({.key_heads = 1, .value_heads = 3, .key_size = 72, .value_size = 96, .taps = 8, .sigmoid_gate = true},
               67, 5 * kExactTolerance);
}

// The prompt is too short for the chunked form, so all is in f32.
TEST_P(RareSizes, TheDeltaRuleTakesTwoTapsAndTinyHeads) {
  check_drafts({.key_heads = 3, .value_heads = 3, .key_size = 8, .value_size = 8, .taps = 2}, 40, 1e-3);
}

TEST_P(RareSizes, LongRowsAreNormalisedInPlace) {
  constexpr uint32_t kWidth = 7200;
  const Slice sum = builder_.input(kWidth);
  const Slice branch = builder_.input(kWidth);
  const Slice second = builder_.input(kWidth);
  const Slice normed = builder_.input(kWidth);
  builder_.add_normed({.input = branch,
                       .pair = {{second, random_.norm(kWidth), random_.norm(kWidth)}},
                       .norm = random_.norm(kWidth),
                       .base = sum,
                       .output = sum,
                       .cleared = second});
  builder_.append(LayerNorm{sum, branch, random_.norm(kWidth), random_.normal(kWidth), normed});
  const Plan plan = std::move(builder_).finish();
  Comparison comparison(*backend_, plan, {{.rows = 2, .context = 2}});
  run(comparison, batch_of({2}), {sum, branch, second});
  for (const Slice slice : {sum, second, normed}) comparison.expect_close(slice, 2, 1e-4);
}

TEST_P(RareSizes, FiveLongStreamsAreSpreadAndBlended) {
  constexpr uint32_t kWidth = 4160;
  constexpr uint32_t kCount = 5;
  const Slice streams = builder_.input(kCount * kWidth);
  const Slice normed = builder_.input(kCount * kWidth);
  const Slice gates = builder_.input(kCount * kWidth);
  const Slice branch = builder_.input(kWidth);
  const Slice strengths = builder_.input(kCount);
  const Slice blended = builder_.input(kWidth);
  builder_.append(Spread{.streams = streams, .count = kCount, .branch = branch});
  builder_.append(Spread{streams, kCount, branch, strengths, random_.norm(kCount * kWidth), normed});
  builder_.append(Silu{gates});
  builder_.append(Blend{normed, gates, branch, blended});
  const Plan plan = std::move(builder_).finish();
  Comparison comparison(*backend_, plan, {{.rows = 2, .context = 2}});
  run(comparison, batch_of({2}), {branch, strengths, gates});
  for (const Slice slice : {streams, normed, gates, branch, blended}) comparison.expect_close(slice, 2, 1e-4);
}

// Above 262,144 tokens, a thread holds more than eight logits.
TEST_P(RareSizes, PickRanksAHugeVocabulary) {
  constexpr uint32_t kVocabulary = 300'001;
  const Slice input = builder_.input(kVocabulary);
  builder_.pick(builder_.gather(input));
  const Plan plan = std::move(builder_).finish();
  Comparison comparison(*backend_, plan, {});
  comparison.write(input, random_.normal(kVocabulary));
  Batch batch = batch_of({1});
  batch.outputs = {{0, kMaxCandidates, 1, {{kVocabulary - 1, 1, 20}}}};
  const Candidates expected = comparison.reference().run(batch)[0];
  const Candidates actual = comparison.tested().run(batch)[0];
  EXPECT_EQ(actual.best[0].token, kVocabulary - 1);
  for (size_t i = 0; i < kMaxCandidates; ++i) EXPECT_EQ(actual.best.at(i).token, expected.best[i].token) << i;
  EXPECT_NEAR(actual.log_sum_exp, expected.log_sum_exp, 1e-4);
}

INSTANTIATE_TEST_SUITE_P(, RareSizes, testing::ValuesIn(and_hip({"cpu", "vulkan"})),
                         [](const testing::TestParamInfo<std::string>& test) { return test.param; });

}  // namespace
}  // namespace ridge::test
