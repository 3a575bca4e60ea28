// Rows that belong to images: their embeddings, their positions for M-RoPE and the keys that they see.

#include <gtest/gtest.h>

#include <algorithm>

#include "graph/image_runs.h"
#include "ops/harness.h"

namespace ridge::test {
namespace {

using enum RopeAxis;

// A grid of 3 lines of 4, a tall one, and one that crosses a page and is longer than the window.
const std::vector<ImageRun> kImages{{2, 12, 4}, {15, 10, 2}, {39, 45, 9}};
const std::vector<uint32_t> kPages{3, 1};
const std::vector<uint32_t> kTextPages{0};
constexpr Capacity kCapacity{.rows = 100, .spans = 2, .context = 128, .pages = 4, .slots = 2};

Rope multimodal_rope() { return {.frequencies = {1, 0.5F, 0.3F, 0.1F}, .axes = {Time, Row, Column, Time}}; }

TEST(ImageRuns, TextGoesOnFromAnImagesLongerSide) {
  const auto at = [](uint32_t position) { return rope_position(kImages, position); };
  EXPECT_EQ(at(1), (RopePosition{1, 1, 1}));
  EXPECT_EQ(at(2), (RopePosition{2, 2, 2}));
  EXPECT_EQ(at(13), (RopePosition{2, 4, 5}));
  EXPECT_EQ(at(14), (RopePosition{6, 6, 6}));
  EXPECT_EQ(at(24), (RopePosition{7, 11, 8}));
  EXPECT_EQ(at(25), (RopePosition{12, 12, 12}));
}

TEST(ImageRuns, AQuerySeesToTheEndOfItsOwnImage) {
  const Span span{.rows = 90, .images = kImages};
  for (const auto& [position, end] : {std::pair(1U, 2U), {2U, 14U}, {13U, 14U}, {14U, 15U}, {15U, 25U}, {84U, 85U}}) {
    EXPECT_EQ(end_of_visible({.sees_whole_images = true}, span, position), end);
    EXPECT_EQ(end_of_visible({}, span, position), position + 1);
  }
}

// All variants share the kernel that applies RoPE, and a software driver is slow to compile the others.
enum class Kernels { Plain, Each };

class ImageOps : public testing::TestWithParam<std::string> {
 protected:
  // Reads the sequence with images in spans of these sizes, each after a few rows of a sequence that has none.
  void check(const Plan& plan, Slice input, Slice output, const std::vector<uint32_t>& sizes, Kernels kernels) {
    std::vector<VariantInfo> variants = variants_to_test(*backend_, plan.ops[1], 0);
    if (kernels == Kernels::Plain && GetParam() == "vulkan") variants = {{"plain_16"}};
    for (const VariantInfo& variant : variants) {
      SCOPED_TRACE(variant.name);
      Comparison comparison(*backend_, plan,
                            {kCapacity, Precision::Exact, {{std::string(op_name(plan.ops[1])), variant.name}}});
      Span text{.rows = 2, .slot = 1, .pages = kTextPages};
      Span seeing{.pages = kPages, .images = kImages};
      for (const uint32_t rows : sizes) {
        seeing.rows = rows;
        Batch batch{.tokens = std::vector<uint32_t>(text.rows + rows, 5), .spans = {text, seeing}};
        const std::vector<float> given = random_.normal(size_t{rows} * input.width);
        for (uint32_t row = 0; row < rows; ++row) {
          batch.tokens[text.rows + row] = (seeing.position + row) * 7 % kTokens;
          if (image_at(kImages, seeing.position + row) != nullptr)
            batch.embeddings.push_back(
                {text.rows + row, std::span(given).subspan(size_t{row} * input.width, input.width)});
        }
        comparison.run(batch);
        expect_given(comparison.tested(), input, batch);
        comparison.expect_close(output, batch.tokens.size(), 2 * kExactTolerance);
        text.position += text.rows;
        seeing.position += rows;
      }
    }
  }

  static void expect_given(Program& program, Slice input, const Batch& batch) {
    std::vector<float> row(input.width);
    for (const GivenRows& given : batch.embeddings) {
      program.read(input, given.first_row, row);
      ASSERT_TRUE(std::ranges::equal(row, given.values)) << "row " << given.first_row;
    }
  }

  Slice embed(uint32_t width) { return builder_.embed_prompt(random_.matrix(WeightType::F16, kTokens, width), 0.5F); }

  void check_attention(Attention op, const std::vector<uint32_t>& sizes, Kernels kernels) {
    const Slice input = embed(128);
    op.heads = 2;
    op.kv_heads = 1;
    op.head_size = 32;
    op.query = {input.buffer, 0, 64};
    op.key = {input.buffer, 64, 32};
    op.value = {input.buffer, 96, 32};
    const Slice output = builder_.attend(std::move(op));
    check(std::move(builder_).finish(), input, output, sizes, kernels);
  }

  static constexpr uint32_t kTokens = 67;
  std::unique_ptr<Backend> backend_ = open_backend(GetParam());
  Random random_;
  PlanBuilder builder_;
};

TEST_P(ImageOps, RopeTurnsByAnImagesGrid) {
  check_attention({.rope = multimodal_rope()}, {7, 1, 79, 1}, Kernels::Plain);
}

TEST_P(ImageOps, AnImagesRowsSeeOneAnother) {
  check_attention({.sees_whole_images = true}, {14, 73, 1}, Kernels::Plain);
}

// The ring has room for the first span, and the second runs on a copy.
TEST_P(ImageOps, AWindowHidesOnlyEarlierRowsOfAnImage) {
  check_attention({.window = 7, .sees_whole_images = true}, {14, 73}, Kernels::Each);
}

// Each later span ends a block whose first token lies in an image and in the span before.
TEST_P(ImageOps, ABlocksKeyTurnsAsItsFirstToken) {
  const Slice input = embed(256);
  const auto part = [&](uint32_t offset, uint32_t width) { return Slice{input.buffer, offset, width}; };
  const Slice output = builder_.attend_sparsely({.attention = {.query = part(0, 128),
                                                               .key = part(128, 32),
                                                               .value = part(160, 32),
                                                               .heads = 2,
                                                               .kv_heads = 1,
                                                               .head_size = 32,
                                                               .gated = true,
                                                               .query_norm = random_.norm(32),
                                                               .key_norm = random_.norm(32),
                                                               .rope = multimodal_rope()},
                                                 .index_query = part(192, 32),
                                                 .index_key = part(224, 8),
                                                 .query_norm = random_.norm(8),
                                                 .key_norm = random_.norm(8),
                                                 .budget = 3});
  check(std::move(builder_).finish(), input, output, {10, 3, 12, 62}, Kernels::Plain);
}

INSTANTIATE_TEST_SUITE_P(, ImageOps, testing::ValuesIn(and_hip({"cpu", "vulkan"})),
                         [](const testing::TestParamInfo<std::string>& test) { return test.param; });

}  // namespace
}  // namespace ridge::test
