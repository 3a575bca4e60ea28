#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/harness.h"
#include "ops/ties.h"

namespace ridge::test {
namespace {

using enum WeightType;

class Ops : public testing::TestWithParam<std::string> {
 protected:
  // Calls check(comparison, tolerance) for each variant of the plan's first op. All draw the same inputs.
  template <class Check>
  void for_each_variant(const Plan& plan, const Capacity& capacity, Check check, std::optional<size_t> turn = {}) {
    const std::vector<VariantInfo> variants = variants_to_test(*backend_, plan.ops[0], turn);
    ASSERT_FALSE(variants.empty());
    const Random start = random_;
    for (const VariantInfo& variant : variants) {
      SCOPED_TRACE(variant.name);
      random_ = start;
      Comparison comparison(*backend_, plan,
                            {capacity, variant.precision, {{std::string(op_name(plan.ops[0])), variant.name}}});
      check(comparison, tolerance_of(variant));
    }
  }

  void check_projection(const Plan& plan, const std::vector<Slice>& results, const std::vector<uint32_t>& widths,
                        size_t turn, double leeway = 1) {
    const auto& op = std::get<Project>(plan.ops[0]);
    const uint32_t most = std::ranges::max(widths);
    for_each_variant(
        plan, {.rows = most, .context = most},
        [&](Comparison& comparison, double tolerance) {
          for (const uint32_t rows : widths) {
            comparison.tested().poison();
            comparison.write(op.input, inputs(rows, op.input.width));
            if (op.epilogue == Epilogue::Add)
              comparison.write(op.output, random_.normal(size_t{rows} * op.output.width));
            comparison.run(batch_of({rows}));
            for (const Slice result : results) comparison.expect_close(result, rows, tolerance * leeway);
          }
        },
        turn);
  }

  // Row 1 is far beyond f16's range, and row 2 is all zeros.
  std::vector<float> inputs(uint32_t rows, uint32_t width) {
    std::vector<float> values = random_.normal(size_t{rows} * width);
    for (size_t i = width; i < std::min(values.size(), size_t{3} * width); ++i) values[i] *= i < 2 * width ? 1e6F : 0;
    return values;
  }

  // Feeds three sequences through ragged steps; sequence i takes step[i] rows. Their pages are scattered.
  void check_sequences(const Plan& plan, const std::vector<Slice>& sources, Slice result, double leeway,
                       std::optional<size_t> turn = {},
                       const std::vector<std::vector<uint32_t>>& steps = {
                           {1, 70, 2}, {1, 1, 1}, {0, 61, 33}, {31, 0, 1}, {1, 0, 0}}) {
    const std::vector<std::vector<uint32_t>> pages{{4}, {5, 0, 3}, {1}};
    Capacity capacity{.spans = 3, .context = 384, .pages = 6, .slots = 4};
    for (const std::vector<uint32_t>& step : steps)
      capacity.rows = std::max(capacity.rows, step[0] + step[1] + step[2]);
    for_each_variant(
        plan, capacity,
        [&](Comparison& comparison, double tolerance) {
          std::vector<uint32_t> positions(3);
          for (const std::vector<uint32_t>& step : steps) {
            Batch batch;
            for (uint32_t i = 0; i < step.size(); ++i) {
              if (step[i] > 0) batch.spans.push_back({step[i], positions[i], 3 - i, pages[i]});
              batch.tokens.resize(batch.tokens.size() + step[i]);
              positions[i] += step[i];
            }
            for (const Slice source : sources) {
              std::vector<float> numbers = random_.normal(batch.tokens.size() * source.width);
              if (const auto* op = std::get_if<Attention>(plan.ops.data()))
                redraw_ties(*op, source, batch, numbers, random_);
              comparison.write(source, numbers);
            }
            comparison.run(batch);
            comparison.expect_close(result, batch.tokens.size(), tolerance * leeway);
          }
        },
        turn);
  }

  void check_attention(Attention op) {
    op.query = builder_.input(op.heads * op.head_size * (op.gated ? 2 : 1));
    op.key = builder_.input(op.kv_heads * op.head_size);
    op.value = builder_.input(op.kv_heads * op.head_size);
    const Slice result = builder_.attend(op);
    check_sequences(std::move(builder_).finish(), {op.query, op.key, op.value}, result, 3,
                    op.kv_mode == KvMode::F16 ? std::nullopt : std::optional(static_cast<size_t>(op.kv_mode)));
  }

  void check_delta(DeltaNet op) {
    op.mixed = builder_.input(2 * op.key_heads * op.key_size + op.value_heads * op.value_size);
    op.gate = builder_.input(op.value_heads * op.value_size);
    op.alpha = builder_.input(op.value_heads);
    op.beta = builder_.input(op.value_heads);
    op.convolution = random_.normal(size_t{op.mixed.width} * op.taps, 0.6F);
    // From heads that forget at once to heads that hardly forget.
    for (uint32_t head = 0; head < op.value_heads; ++head) op.decay_rate.push_back(-30 * std::pow(0.05F, head));
    op.decay_bias = random_.normal(op.value_heads, 2, -2);
    op.norm = random_.norm(op.value_size);
    const Slice result = builder_.delta_net(op);
    check_sequences(std::move(builder_).finish(), {op.mixed, op.gate, op.alpha, op.beta}, result, 5);
  }

  static std::vector<float> frequencies(uint32_t pairs) {
    std::vector<float> values(pairs);
    for (uint32_t i = 0; i < pairs; ++i) values[i] = std::pow(1e4F, -static_cast<float>(i) / pairs);
    return values;
  }

  std::unique_ptr<Backend> backend_ = open_backend(GetParam());
  Random random_;
  PlanBuilder builder_;
};

// These also run with a GPU's 16x16x16 matrices, which a software driver emulates slowly.
class MatrixOps : public Ops {};

TEST_P(Ops, ProjectStoresPartsOfSeveralTypes) {
  const Slice input = builder_.input(768);
  const auto results = builder_.project(input, random_.norm(768),
                                        {{random_.matrix(Q4_K, 70, 768), random_.normal(70, 20)},
                                         {random_.matrix(Q5_K, 33, 768)},
                                         {random_.matrix(Q6_K, 160, 768)},
                                         {random_.matrix(Q8_0, 20, 768), random_.normal(20, 20)},
                                         {random_.matrix(F32, 21, 768)}});
  check_projection(std::move(builder_).finish(), results, {1, 150}, 0);
}

TEST_P(Ops, ProjectTakesRowsThatAreNoMultipleOf256) {
  const Slice input = builder_.input(352);
  const auto results = builder_.project(
      input, std::nullopt,
      {{random_.matrix(Q4_0, 31, 352)}, {random_.matrix(Q5_0, 64, 352)}, {random_.matrix(BF16, 24, 352)}});
  check_projection(std::move(builder_).finish(), results, {2, 65}, 1);
}

TEST_P(MatrixOps, ProjectAddsFromRowsThatAreNoMultipleOf32) {
  const Slice sum = builder_.input(44);
  builder_.add_projection(sum, builder_.input(100), random_.matrix(F16, 44, 100));
  check_projection(std::move(builder_).finish(), {sum}, {3, 4}, 2);
}

// As in gpt-oss, the rows are long enough to be split, and rotated in runs of 64.
TEST_P(Ops, ProjectAddsWithABias) {
  const Slice sum = builder_.input(72);
  builder_.add_projection(sum, builder_.input(2880), random_.matrix(MXFP4, 72, 2880), random_.normal(72, 50));
  check_projection(std::move(builder_).finish(), {sum}, {3, 20}, 5);
}

// A product of two products has long tails, hence the leeway.
TEST_P(MatrixOps, ProjectGatesLongRows) {
  const uint32_t width = 17 * 256;
  const Slice result = builder_.gate(builder_.input(width), random_.norm(width), random_.matrix(Q4_K, 90, width),
                                     random_.matrix(Q4_K, 90, width));
  check_projection(std::move(builder_).finish(), {result}, {1, 19}, 3, 3);
}

TEST_P(Ops, ProjectGatesMatricesOfTwoTypes) {
  const Slice result =
      builder_.gate(builder_.input(64), random_.norm(64), random_.matrix(Q4_0, 100, 64), random_.matrix(Q8_0, 100, 64));
  check_projection(std::move(builder_).finish(), {result}, {1}, 4, 3);
}

TEST_P(Ops, ProjectGatesByGelu) {
  const Slice result = builder_.gate(builder_.input(64), random_.norm(64), random_.matrix(Q4_0, 40, 64),
                                     random_.matrix(Q4_0, 40, 64), Epilogue::GeluGated);
  Plan plan = std::move(builder_).finish();
  // Where gates are large, the two activations agree.
  for (float& weight : std::get<Project>(plan.ops[0]).norm->weight) weight /= 8;
  check_projection(plan, {result}, {3}, 1, 3);
}

TEST_P(Ops, AddNormsOneBranchOrAPairAndGates) {
  constexpr uint32_t kWidth = 2100;
  const Slice sum = builder_.input(kWidth);
  const Slice first = builder_.input(kWidth);
  const Slice second = builder_.input(kWidth);
  const Slice gate = builder_.input(12);
  builder_.add_normed({.input = first,
                       .pair = {{second, random_.norm(kWidth), random_.norm(kWidth)}},
                       .norm = random_.norm(kWidth),
                       .base = sum,
                       .scale = 0.3F,
                       .output = sum});
  builder_.add_normed({.input = first, .norm = random_.norm(kWidth), .base = sum, .output = sum, .cleared = second});
  builder_.add_normed({.input = {first.buffer, 20, 12},
                       .norm = random_.norm(12),
                       .base = {sum.buffer, 8, 12},
                       .gated = true,
                       .output = gate});
  const Plan plan = std::move(builder_).finish();
  Comparison comparison(*backend_, plan, {{.rows = 4, .context = 4}});
  for (const Slice slice : {sum, first, second, gate}) comparison.write(slice, inputs(4, slice.width));
  comparison.run(batch_of({4}));
  for (const Slice slice : {sum, second, gate}) comparison.expect_close(slice, 4, 1e-4);
}

TEST_P(Ops, ProjectNeedsNoSpareMemory) {
  const Slice input = builder_.input(4096);
  const Slice result = builder_.project(input, std::nullopt, {{random_.matrix(Q4_0, 4200, 4096)}})[0];
  const Plan plan = std::move(builder_).finish();
  LoadOptions options{{.rows = 17, .context = 17}};
  options.memory_limit = backend_->memory_need(plan, options).total();
  Comparison comparison(*backend_, plan, options);
  comparison.write(input, inputs(17, 4096));
  comparison.run(batch_of({17}));
  comparison.expect_close(result, 17, kFastTolerance);
}

TEST_P(Ops, AttentionWithGatesNormsAndPartialRope) {
  Norm sharp = random_.norm(256);
  for (float& weight : sharp.weight) weight *= 3;
  check_attention({.heads = 6,
                   .kv_heads = 2,
                   .head_size = 256,
                   .gated = true,
                   .query_norm = sharp,
                   .key_norm = random_.norm(256),
                   .rope = {frequencies(32)}});
}

TEST_P(Ops, AttentionWithGatesApartGrowingQueriesAndNoRope) {
  Attention op{.heads = 4, .kv_heads = 2, .head_size = 32, .growth = {0.5F, 24}};
  const std::vector<Slice> sources{builder_.input(288), builder_.input(64), builder_.input(64)};
  op.query = {sources[0].buffer, 0, 128};
  op.gate = Slice{sources[0].buffer, 160, 128};
  op.key = sources[1];
  op.value = sources[2];
  const Slice result = builder_.attend(op);
  check_sequences(std::move(builder_).finish(), sources, result, 3, 0);
}

TEST_P(MatrixOps, AttentionWithOddHeadsAndAdjacentPairs) {
  check_attention({.heads = 3, .kv_heads = 3, .head_size = 72, .rope = {frequencies(36), RopePairing::Adjacent, 1.4F}});
}

// Frequencies above 1 stand in for positions near a million.
TEST_P(Ops, AttentionTurnsByLargeAngles) {
  check_attention({.heads = 7, .kv_heads = 1, .head_size = 8, .rope = {{7919.3F, 1013.7F, 211.1F, 1}}});
}

TEST_P(Ops, AttentionReadsBytes) {
  check_attention({.heads = 2, .kv_heads = 2, .head_size = 64, .rope = {frequencies(32)}, .kv_mode = KvMode::Q8});
}

TEST_P(Ops, AttentionReadsKeysOfFourBits) {
  check_attention({.heads = 2,
                   .kv_heads = 1,
                   .head_size = 256,
                   .gated = true,
                   .key_norm = random_.norm(256),
                   .rope = {frequencies(32)},
                   .kv_mode = KvMode::Asym4});
}

TEST_P(MatrixOps, AttentionReadsKeysOfThreeBitsInPaddedHeads) {
  check_attention({.heads = 2, .kv_heads = 2, .head_size = 96, .rope = {frequencies(8)}, .kv_mode = KvMode::Asym3});
}

TEST_P(Ops, AttentionReadsKeysOfTwoBits) {
  check_attention({.heads = 3, .kv_heads = 1, .head_size = 32, .rope = {frequencies(16)}, .kv_mode = KvMode::Asym2});
}

// Spans wrap round the ring, both those that it has room for and longer ones.
TEST_P(Ops, AttentionKeepsAWindowThatALaterOpBorrows) {
  Attention op{
      .heads = 2, .kv_heads = 1, .head_size = 32, .rope = {frequencies(16)}, .value_epsilon = 1e-6F, .window = 21};
  const std::vector<Slice> sources{builder_.input(64), builder_.input(32), builder_.input(32), builder_.input(64)};
  op.query = sources[0];
  op.key = sources[1];
  op.value = sources[2];
  builder_.attend(op);
  op.query = op.key = op.value = sources[3];
  op.lender = 0;
  const Slice result = builder_.attend(op);
  const Plan plan = std::move(builder_).finish();
  EXPECT_EQ(plan.state().paged_bytes_per_token, 0U);
  EXPECT_EQ(plan.state().recurrent_bytes_per_slot, 2 * kPageTokens * 2 * 32 * sizeof(uint16_t));
  check_sequences(plan, sources, result, 3, 0,
                  {{1, 200, 2}, {1, 1, 1}, {0, 64, 33}, {66, 3, 90}, {60, 0, 1}, {2, 64, 5}});
}

// From sinks that hardly count to one that outweighs all keys.
TEST_P(Ops, AttentionHasSinks) {
  std::vector<float> sinks = random_.normal(16, 2, 2);
  sinks[3] = -200;
  sinks[12] = 200;
  check_attention(
      {.heads = 16, .kv_heads = 2, .head_size = 64, .rope = {frequencies(32)}, .window = 100, .sinks = sinks});
}

TEST_P(Ops, AttentionHasSinksBesideCodes) {
  check_attention(
      {.heads = 2, .kv_heads = 2, .head_size = 64, .rope = {frequencies(32)}, .kv_mode = KvMode::Q8, .sinks = {4, -1}});
}

// Padded to 192, which is no power of two.
TEST_P(Ops, AttentionTakesHeadsOf136) {
  check_attention({.heads = 2, .kv_heads = 1, .head_size = 136, .rope = {frequencies(5)}});
}

TEST_P(Ops, AttentionTakesHeadsOf512) {
  check_attention({.heads = 2,
                   .kv_heads = 1,
                   .head_size = 512,
                   .query_norm = random_.norm(512),
                   .key_norm = random_.norm(512),
                   .rope = {frequencies(256)},
                   .value_epsilon = 1e-6F});
}

TEST_P(Ops, AttentionReadsCodesOfLargeHeadsInAWindow) {
  check_attention(
      {.heads = 2, .kv_heads = 2, .head_size = 512, .rope = {frequencies(8)}, .kv_mode = KvMode::Asym4, .window = 40});
}

TEST_P(Ops, DeltaRuleWithThreeValueHeadsForEachKeyHead) {
  check_delta({.key_heads = 2, .value_heads = 6, .key_size = 128, .value_size = 128, .taps = 4});
}

TEST_P(MatrixOps, DeltaRuleWithOddSizesAndGroupedHeads) {
  check_delta(
      {.key_heads = 2, .value_heads = 4, .key_size = 24, .value_size = 40, .order = HeadOrder::Grouped, .taps = 5});
}

// 129 MiB, where a software driver's buffers end at 128.
TEST_P(Ops, TiedEmbeddingsMayPassTheBufferLimit) {
  const Matrix table = random_.matrix(Q8_0, 31100, 4096);
  const Slice logits = builder_.project(builder_.gather(builder_.embed(table)), std::nullopt, {{table}})[0];
  const Plan plan = std::move(builder_).finish();
  const LoadOptions options{{.rows = 3, .outputs = 2, .context = 3}, Precision::Exact};
  EXPECT_LE(backend_->memory_need(plan, options).weights, table.bytes() * 1.03);
  Comparison comparison(*backend_, plan, options);
  Batch batch = batch_of({3});
  batch.tokens = {5, 6, 31099};
  batch.outputs = {{.row = 2}, {.row = 0}};
  comparison.run(batch);
  comparison.expect_close(logits, 2, kExactTolerance);
}

TEST_P(Ops, PickRanksAdjustedLogits) {
  constexpr uint32_t kVocabulary = 9001;
  const Slice input = builder_.input(kVocabulary);
  builder_.pick(builder_.gather(input));
  const Plan plan = std::move(builder_).finish();
  Comparison comparison(*backend_, plan, {{.rows = 4, .outputs = 5, .context = 4}});

  std::vector<float> logits = random_.normal(size_t{4} * kVocabulary, 4);
  const auto row = [&](size_t index) { return std::span(logits).subspan(index * kVocabulary, kVocabulary); };
  for (float& logit : row(1)) logit = std::round(logit);
  std::ranges::fill(row(2).subspan(3), -std::numeric_limits<float>::infinity());
  row(3)[5000] = std::numeric_limits<float>::quiet_NaN();
  comparison.write(input, logits);
  const auto best = static_cast<uint32_t>(std::ranges::max_element(row(0)) - row(0).begin());
  Batch batch = batch_of({4});
  batch.outputs = {{1, kMaxCandidates, 0.5F}, {0, 20, 3, {{best, 2, -1}, {9000, 1.5F, 50}}}, {2, 5}, {3, 1}, {0, 30}};
  // It ends early, which bars the last tokens too.
  const std::vector<uint32_t> mask(200, 0x00100001);
  batch.outputs[4].mask = mask;

  const std::vector<Candidates> expected = comparison.reference().run(batch);
  const std::vector<Candidates> actual = comparison.tested().run(batch);
  ASSERT_EQ(actual.size(), 5U);
  for (const size_t i : {0, 1, 2, 4}) {
    EXPECT_NEAR(actual[i].log_sum_exp, expected[i].log_sum_exp, 1e-4);
    ASSERT_EQ(actual[i].best.size(), expected[i].best.size());
    for (size_t place = 0; place < actual[i].best.size(); ++place) {
      EXPECT_EQ(actual[i].best[place].token, expected[i].best[place].token) << "output " << i << ", place " << place;
      EXPECT_FLOAT_EQ(actual[i].best[place].logit, expected[i].best[place].logit);
    }
  }
  EXPECT_FALSE(std::isfinite(actual[3].log_sum_exp));
}

// The best tokens may be spread evenly, fill the first part, or all belong to a few threads of each part.
TEST_P(Ops, PickFindsTheBestWhereverTheyLie) {
  constexpr uint32_t kVocabulary = 150'001;
  const Slice input = builder_.input(kVocabulary);
  builder_.pick(builder_.gather(input));
  const Plan plan = std::move(builder_).finish();
  Comparison comparison(*backend_, plan, {{.rows = 4, .outputs = 4, .context = 4}});
  std::vector<float> logits = random_.normal(size_t{4} * kVocabulary, 1);
  for (uint32_t token = 0; token < kVocabulary; ++token) {
    logits[kVocabulary + token] = -0.001F * static_cast<float>(token);
    logits[2 * kVocabulary + token] = -static_cast<float>(token % 256);
    logits[3 * kVocabulary + token] = 0;
  }
  comparison.write(input, logits);
  Batch batch = batch_of({4});
  const auto tokens = [](const Candidates& found) {
    std::vector<uint32_t> best(found.best.size());
    std::ranges::transform(found.best, best.begin(), &Candidate::token);
    return best;
  };
  for (const uint32_t count : {1U, 2U, kMaxCandidates}) {
    batch.outputs = {{0, count}, {1, count}, {2, count}, {3, count}};
    const std::vector<Candidates> expected = comparison.reference().run(batch);
    const std::vector<Candidates> actual = comparison.tested().run(batch);
    for (size_t row = 0; row < 4; ++row) EXPECT_EQ(tokens(actual[row]), tokens(expected[row])) << "row " << row;
  }
}

TEST_P(Ops, PickCapsLogitsOnceAndBeforeAdjustingThem) {
  const Slice input = builder_.input(2500);
  const Slice logits = builder_.gather(input);
  builder_.pick(logits, 3);
  const Plan plan = std::move(builder_).finish();
  Comparison comparison(*backend_, plan, {{.verified_rows = 1}});
  std::vector<float> values = random_.normal(2500, 4);
  values[7] = 1e30F;
  values[8] = -1e30F;
  comparison.write(input, values);
  Batch batch = batch_of({1});
  batch.outputs = {{0, 1, 1, {{7, 1, 10}}}};
  comparison.run(batch);
  comparison.expect_close(logits, 1, 1e-5);
  EXPECT_NEAR(comparison.tested().run({.outputs = {{}}, .pass = Pass::Pick})[0].best[0].logit, 13, 1e-5);
}

std::string name_of(const testing::TestParamInfo<std::string>& test) { return test.param; }

INSTANTIATE_TEST_SUITE_P(, Ops, testing::ValuesIn(and_hip({"cpu", "vulkan"})), name_of);
INSTANTIATE_TEST_SUITE_P(, MatrixOps, testing::ValuesIn(and_hip({"cpu", "vulkan", "vulkan_16x16"})), name_of);

}  // namespace
}  // namespace ridge::test
