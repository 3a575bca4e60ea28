// The ops that draft tokens, against the reference and without a model around them.

#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "ops/harness.h"

namespace ridge::test {
namespace {

constexpr uint32_t kTokens = 96;
constexpr uint32_t kEmbedded = 2304;

class DraftOps : public testing::TestWithParam<std::string> {
 protected:
  // A head with no layer. The test writes the logits of its three fixed tokens.
  Plan head() {
    join_ = {.stream = builder_.input(kEmbedded),
             .drafted = builder_.input(kEmbedded),
             .embedding_norm = random_.norm(kEmbedded),
             .stream_norm = random_.norm(kEmbedded),
             .hidden_norm = random_.norm(kEmbedded),
             .output = builder_.input(2 * kEmbedded)};
    builder_.begin_draft();
    join_.embedded = builder_.embed(random_.matrix(WeightType::Q8_0, kTokens, kEmbedded));
    const uint32_t join_index = builder_.next_op();
    builder_.append(join_);
    Norm quiet = random_.norm(2 * kEmbedded);
    for (float& weight : quiet.weight) weight /= 64;
    const std::vector<uint32_t> fixed{2, 5, 7};
    const Slice logits = builder_.lasting(3 + 40, Rows::Outputs);
    builder_.append(ScoreListed{builder_.gather(join_.output),
                                quiet,
                                random_.matrix(WeightType::Q4_K, kTokens, 2 * kEmbedded),
                                fixed,
                                {logits.buffer, 3, 40}});
    builder_.end_draft(logits);
    builder_.pick(builder_.gather(join_.stream));
    Plan plan = std::move(builder_).finish();
    plan.draft.last_cached = join_index;
    plan.draft.columns = {fixed, 40};
    return plan;
  }

  static constexpr Capacity kCapacity{
      .rows = 6, .spans = 2, .outputs = 2, .context = 32, .slots = 2, .verified_rows = 6};

  std::unique_ptr<Backend> backend_ = open_backend(GetParam());
  Random random_;
  PlanBuilder builder_;
  Join join_;
};

TEST_P(DraftOps, JoinRemembersTheLastRowThatWasKept) {
  const Plan plan = head();
  Comparison comparison(*backend_, plan, {kCapacity});
  const auto check = [&](const Batch& batch) {
    comparison.write(join_.stream, random_.normal(batch.tokens.size() * kEmbedded));
    comparison.run(batch);
    comparison.expect_close(join_.output, batch.tokens.size(), 1e-4);
  };
  check({{1, 2, 3, 4}, {{3, 0, 1}, {1, 0, 0}}});
  Batch drafts{{5, 6, 7, 8, 9, 10}, {{4, 3, 1}, {2, 1, 0}}, {}, Pass::Verify};
  check(drafts);
  drafts.pass = Pass::Keep;
  drafts.spans[0].kept = 3;
  drafts.spans[1].kept = 1;
  comparison.run(drafts);
  check({{11, 12}, {{1, 6, 1}, {1, 2, 0}}});
}

TEST_P(DraftOps, ARunDrawsTheReferencesTokens) {
  const Plan plan = head();
  Comparison comparison(*backend_, plan, {kCapacity});
  comparison.write(join_.drafted, random_.normal(size_t{2} * kEmbedded));
  comparison.write(plan.draft.logits, random_.normal(size_t{2} * plan.draft.logits.width));
  std::vector<uint32_t> listed(30);
  std::iota(listed.begin(), listed.end(), 50);
  std::set<uint32_t> drawn;
  for (uint64_t seed = 0; seed < 3; ++seed) {
    const Drafting open{.count = 7, .seed = seed << 40 | 1, .position = 9, .top_p = 0.8F, .open_ended = true};
    const Drafting narrow{.count = 4, .seed = seed, .min_p = 0.1F};
    const Batch batch{{3, 90},
                      {{1, 0, 0}, {1, 0, 1}},
                      {{.row = 0, .candidates = 20, .inverse_temperature = 0.7F, .listed = listed, .drafting = open},
                       {.row = 1, .candidates = 8, .listed = std::span(listed).first(9), .drafting = narrow}},
                      Pass::FirstDraft};
    const std::vector<Candidates> expected = comparison.reference().run(batch);
    const std::vector<Candidates> actual = comparison.tested().run(batch);
    for (size_t i = 0; i < 2; ++i) EXPECT_EQ(actual[i].drafts, expected[i].drafts) << "seed " << seed;
    drawn.insert(expected[0].drafts.begin(), expected[0].drafts.end());
    comparison.expect_close({plan.draft.logits.buffer, 0, 33}, 1, 1e-3);
  }
  EXPECT_GT(drawn.size(), 5);
}

TEST_P(DraftOps, ALinkCapsAndBiasesOneRowOfEachSpan) {
  constexpr uint32_t kLogits = 1101;
  const ChainLink op{builder_.input(kLogits), builder_.input(kLogits), 3, 1, builder_.input(kLogits)};
  builder_.append(op);
  const Plan plan = std::move(builder_).finish();
  Comparison comparison(*backend_, plan, {kCapacity});
  for (const Slice slice : {op.logits, op.bias}) comparison.write(slice, random_.normal(size_t{6} * kLogits, 4));
  comparison.run(batch_of({3, 3}));
  comparison.expect_close(op.logits, 6, 1e-5);
  comparison.expect_close(op.output, 2, 1e-5);
}

INSTANTIATE_TEST_SUITE_P(, DraftOps, testing::ValuesIn(and_hip({"cpu", "vulkan"})),
                         [](const testing::TestParamInfo<std::string>& test) { return test.param; });

}  // namespace
}  // namespace ridge::test
