// Sparse attention and the ops on several streams, against the reference.

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "ops/harness.h"

namespace ridge::test {
namespace {

class SparseOps : public testing::TestWithParam<std::string> {
 protected:
  SparseAttention sparse(uint32_t group, uint32_t size, uint32_t index_size, KvMode mode) {
    const uint32_t kv_heads = 2;
    std::vector<Slice> parts;
    input_ = builder_.input(2 * (group + 1) * kv_heads * size + 5 * index_size);
    uint32_t offset = 0;
    for (const uint32_t width :
         {2 * group * kv_heads * size, kv_heads * size, kv_heads * size, 4 * index_size, index_size})
      parts.push_back({input_.buffer, std::exchange(offset, offset + width), width});
    Norm sharp = random_.norm(size);
    for (float& weight : sharp.weight) weight *= 2;
    return {{parts[0],
             parts[1],
             parts[2],
             group * kv_heads,
             kv_heads,
             size,
             true,
             sharp,
             random_.norm(size),
             {{1, 0.1F, 0.01F, 0.001F}},
             {},
             mode},
            parts[3],
            parts[4],
            random_.norm(index_size),
            random_.norm(index_size),
            9};
  }

  // Two sequences on scattered pages: prompts, decoding, drafts that are taken back, and a page that is copied.
  void check(const SparseAttention& op, double tolerance) {
    const Slice output = builder_.attend_sparsely(op);
    const Plan plan = std::move(builder_).finish();
    const Random start = random_;
    for (const VariantInfo& variant : variants_to_test(*backend_, plan.ops[0])) {
      SCOPED_TRACE(variant.name);
      random_ = start;
      const Capacity capacity{.rows = 100, .spans = 2, .context = 192, .pages = 6, .slots = 3, .verified_rows = 8};
      Comparison comparison(*backend_, plan, {capacity, Precision::Exact, {{"sparse", variant.name}}});
      const auto run = [&](std::vector<Span> spans, Pass pass = Pass::Read) {
        const uint32_t rows = spans[0].rows + (spans.size() > 1 ? spans[1].rows : 0);
        comparison.write(input_, random_.normal(size_t{rows} * input_.width));
        comparison.run({std::vector<uint32_t>(rows), std::move(spans), {}, pass});
        comparison.expect_close(output, rows, tolerance);
      };
      const std::vector<uint32_t> first{4, 1, 5};
      const std::vector<uint32_t> second{2, 0};
      run({{70, 0, 0, first}, {3, 0, 2, second}});
      run({{1, 70, 0, first}, {2, 3, 2, second}});
      run({{7, 71, 0, first}}, Pass::Verify);
      run({{1, 73, 0, first}});
      run({{57, 74, 0, first}, {41, 5, 2, second}});
      run({{1, 131, 0, first}, {1, 46, 2, second}});
      for (Program* program : {&comparison.tested(), &comparison.reference()}) {
        program->copy_page(4, 2);
        program->copy_slot(2, 1);
      }
      run({{2, 47, 1, second}});
    }
  }

  std::unique_ptr<Backend> backend_ = open_backend(GetParam());
  Random random_;
  PlanBuilder builder_;
  Slice input_;
};

// A code that lies between two bytes may round either way.
constexpr double kCodedTolerance = 0.03;

TEST_P(SparseOps, AttendsToTheBestBlocksInQ8FromASmallWorkingSet) {
  SparseAttention op = sparse(12, 256, 128, KvMode::Q8);
  op.resident_tokens = 68;
  check(op, kCodedTolerance);
}

TEST_P(SparseOps, AttendsToTheBestBlocksWithSmallHeads) { check(sparse(3, 40, 24, KvMode::F16), 2 * kExactTolerance); }

// The first round ends inside the span. Index keys are alike in many blocks, so many scores are equal.
TEST_P(SparseOps, SelectsTheEarlierOfEqualBlocksAmongMany) {
  constexpr uint32_t kRows = 1100;
  SparseAttention op = sparse(1, 8, 8, KvMode::F16);
  op.attention.rope = {};
  const Slice output = builder_.attend_sparsely(op);
  const Plan plan = std::move(builder_).finish();
  std::vector<uint32_t> pages(2 * kRows / kPageTokens + 1);
  std::iota(pages.rbegin(), pages.rend(), 0);
  const Capacity capacity{.rows = kRows, .context = 2 * kRows, .pages = static_cast<uint32_t>(pages.size())};
  Comparison comparison(*backend_, plan, {capacity, Precision::Exact, {{"sparse", "plain_16"}}});
  for (const auto& [position, rows] : {std::pair(0U, kRows), {kRows, 3U}}) {
    std::vector<float> values = random_.normal(size_t{rows} * input_.width);
    for (size_t row = 0; row < rows; ++row) {
      for (size_t i = 0; i < 8; ++i)
        values[row * input_.width + op.index_key.offset + i] = std::sin((row / 4 % 37 + 1) * (i + 1.0F));
    }
    comparison.write(input_, values);
    comparison.run({std::vector<uint32_t>(rows), {{rows, position, 0, pages}}});
    comparison.expect_close(output, rows, 2 * kExactTolerance);
  }
}

TEST_P(SparseOps, MixesNgramsAcrossBatchesAndRejectedDrafts) {
  constexpr uint32_t kWidth = 1056;
  constexpr uint32_t kWide = 3 * kWidth;
  const NgramMix op{builder_.input(kWide),
                    builder_.input(kWidth),
                    random_.norm(kWide),
                    random_.norm(kWide),
                    random_.norm(kWide),
                    4,
                    3,
                    random_.normal(size_t{kWide} * 4),
                    builder_.input(kWide)};
  builder_.append(op);
  const Plan plan = std::move(builder_).finish();
  Comparison comparison(*backend_, plan, {{.rows = 52, .spans = 2, .context = 99, .slots = 2, .verified_rows = 32}});
  for (const Batch& batch : {Batch{std::vector<uint32_t>(52), {{50, 0, 1}, {2, 0, 0}}},
                             Batch{std::vector<uint32_t>(32), {{32, 50, 1}}, {}, Pass::Verify},
                             Batch{std::vector<uint32_t>(12), {{11, 2, 0}, {1, 51, 1}}}}) {
    for (const Slice slice : {op.key, op.value, op.output})
      comparison.write(slice, random_.normal(batch.tokens.size() * slice.width));
    comparison.run(batch);
    comparison.expect_close(op.output, batch.tokens.size(), 1e-3);
  }
}

INSTANTIATE_TEST_SUITE_P(, SparseOps, testing::ValuesIn(and_hip({"cpu", "vulkan"})),
                         [](const testing::TestParamInfo<std::string>& test) { return test.param; });

}  // namespace
}  // namespace ridge::test
