// A block drafter's own ops, and attention that looks both ways, against the reference.

#include <gtest/gtest.h>

#include <algorithm>

#include "ops/harness.h"

namespace ridge::test {
namespace {

class BlockOps : public testing::TestWithParam<std::string> {
 protected:
  // One op fills the cache of another, which then attends in blocks that are taken back.
  void check_attention(Attention op, size_t turn) {
    op.rope.frequencies = {1, 0.1F, 0.01F, 0.001F};
    op.key = builder_.input(op.kv_heads * op.head_size);
    op.value = builder_.input(op.kv_heads * op.head_size);
    Attention feeder = op;
    feeder.lender = 1;
    op.query = builder_.input(op.heads * op.head_size);
    builder_.append(std::move(feeder));
    const Slice output = builder_.attend(op);
    Plan plan = std::move(builder_).finish();
    plan.block = {.end_of_feeding = 1, .first = 1, .end = 2};

    const Capacity capacity{.rows = 160, .spans = 2, .context = 256, .pages = 6, .slots = 3, .verified_rows = 32};
    const std::vector<uint32_t> first{4, 1, 5, 3};
    const std::vector<uint32_t> second{2, 0};
    for (const VariantInfo& variant : variants_to_test(*backend_, plan.ops[1], turn)) {
      SCOPED_TRACE(variant.name);
      Comparison comparison(*backend_, plan, {capacity, Precision::Exact, {{"attention", variant.name}}});
      const auto run = [&](Pass pass, const std::vector<Span>& spans) {
        const uint32_t rows = spans[0].rows + spans[1].rows;
        for (const Slice input : {op.query, op.key, op.value})
          comparison.write(input, random_.normal(size_t{rows} * input.width));
        comparison.run({std::vector<uint32_t>(rows), spans, {}, pass});
        if (pass == Pass::Block) comparison.expect_close(output, rows, 3 * kExactTolerance);
      };
      run(Pass::Block, {{16, 0, 0, first}, {16, 0, 2, second}});
      run(Pass::Read, {{150, 0, 0, first}, {3, 0, 2, second}});
      run(Pass::Block, {{8, 150, 0, first}, {8, 3, 2, second}});
      run(Pass::Read, {{38, 150, 0, first}, {57, 3, 2, second}});
      run(Pass::Block, {{16, 188, 0, first}, {16, 60, 2, second}});
    }
  }

  std::unique_ptr<Backend> backend_ = open_backend(GetParam());
  Random random_;
  PlanBuilder builder_;
};

TEST_P(BlockOps, AttentionSeesItsWholeSpan) {
  check_attention({.heads = 8, .kv_heads = 2, .head_size = 32, .causal = false}, 0);
}

TEST_P(BlockOps, AWindowReachesBothWaysInARing) {
  check_attention({.heads = 3, .kv_heads = 1, .head_size = 32, .window = 11, .causal = false}, 1);
}

TEST_P(BlockOps, AWindowMayLieInPages) {
  check_attention({.heads = 2, .kv_heads = 1, .head_size = 32, .window = 40, .paged_window = true}, 2);
}

TEST_P(BlockOps, TapsCopyOrAverageStreams) {
  constexpr uint32_t kWidth = 1100;
  const Slice streams = builder_.input(3 * kWidth);
  const Slice tapped = builder_.input(2 * kWidth);
  builder_.append(Tap{streams, {tapped.buffer, kWidth, kWidth}});
  builder_.append(Tap{{streams.buffer, kWidth, kWidth}, {tapped.buffer, 0, kWidth}});
  const Plan plan = std::move(builder_).finish();
  Comparison comparison(*backend_, plan, {{.rows = 3, .context = 3}});
  const std::vector<float> values = random_.normal(size_t{3} * streams.width);
  comparison.write(streams, values);
  comparison.run(batch_of({3}));
  comparison.expect_close(tapped, 3, 1e-5);
  std::vector<float> row(tapped.width);
  comparison.tested().read(tapped, 0, row);
  EXPECT_EQ(row[1], values[kWidth + 1]);
  EXPECT_NEAR(row[kWidth], (values[0] + values[kWidth] + values[size_t{2} * kWidth]) / 3, 1e-6);
}

TEST_P(BlockOps, ConvolutionsStayWithinTheirSpan) {
  constexpr uint32_t kWidth = 300;
  constexpr size_t kTaps = 3;
  constexpr uint32_t kChanges = kTaps * kWidth / 20;
  const Slice x = builder_.input(kWidth);
  const Slice changes = builder_.input(2 * kChanges);
  const Slice middle = builder_.input(kWidth);
  builder_.append(BlockConvolution{
      x, random_.norm(kWidth), {changes.buffer, 0, kChanges}, random_.normal(kTaps * kWidth), 20, false, middle});
  builder_.append(
      BlockConvolution{middle, {}, {changes.buffer, kChanges, kChanges}, random_.normal(kTaps * kWidth), 20, true, x});
  const Plan plan = std::move(builder_).finish();
  Comparison comparison(*backend_, plan, {{.rows = 8, .spans = 2, .context = 8, .slots = 2}});
  std::vector<float> inputs = random_.normal(size_t{8} * kWidth);
  std::fill_n(inputs.begin() + size_t{5} * kWidth, kWidth, 0.0F);
  comparison.write(x, inputs);
  comparison.write(changes, random_.normal(size_t{8} * changes.width));
  comparison.run(batch_of({5, 3}));
  for (const Slice result : {middle, x}) comparison.expect_close(result, 8, 1e-4);
  std::vector<float> second_spans_first(kWidth);
  comparison.tested().read(x, 5, second_spans_first);
  EXPECT_EQ(second_spans_first, std::vector<float>(kWidth));
}

INSTANTIATE_TEST_SUITE_P(, BlockOps, testing::ValuesIn(and_hip({"cpu", "vulkan"})),
                         [](const testing::TestParamInfo<std::string>& test) { return test.param; });

}  // namespace
}  // namespace ridge::test
