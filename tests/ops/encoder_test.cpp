// An encoder's ops, against the reference.

#include <gtest/gtest.h>

#include <numeric>

#include "ops/harness.h"

namespace ridge::test {
namespace {

constexpr double kFloatTolerance = 1e-4;

class EncoderOps : public testing::TestWithParam<std::string> {
 protected:
  static LoadOptions room_for(const Batch& batch) {
    const auto rows = static_cast<uint32_t>(batch.tokens.size());
    const auto spans = static_cast<uint32_t>(batch.spans.size());
    return {{.rows = rows, .spans = spans, .outputs = spans, .context = rows, .slots = spans}, Precision::Exact};
  }

  // Fills the inputs with noise around `mean`, and compares the results under each of the last op's variants.
  void check(const Batch& batch, const std::vector<Slice>& inputs, const std::vector<Slice>& results, double tolerance,
             float deviation = 1, float mean = 0, std::optional<size_t> turn = {}) {
    const Plan plan = std::move(builder_).finish();
    for (const VariantInfo& variant : variants_to_test(*backend_, plan.ops.back(), turn)) {
      SCOPED_TRACE(variant.name);
      LoadOptions options = room_for(batch);
      options.forced_variants[std::string(op_name(plan.ops.back()))] = variant.name;
      Comparison comparison(*backend_, plan, options);
      for (const Slice input : inputs)
        comparison.write(input, random_.normal(batch.tokens.size() * input.width, deviation, mean));
      comparison.run(batch);
      const size_t rows = batch.outputs.empty() ? batch.tokens.size() : batch.outputs.size();
      for (const Slice result : results) comparison.expect_close(result, rows, tolerance);
    }
  }

  void check_attention(uint32_t heads, uint32_t size, Rope rope, const std::vector<uint32_t>& spans, size_t turn) {
    const uint32_t width = heads * size;
    const Slice input = builder_.input(3 * width);
    const auto part = [&](uint32_t index) { return Slice{input.buffer, index * width, width}; };
    const Slice output = builder_.attend_fully({part(0), part(1), part(2), heads, size, std::move(rope)});
    check(batch_of(spans), {input}, {output}, 2 * kExactTolerance, 1.3F, 0, turn);
  }

  std::unique_ptr<Backend> backend_ = open_backend(GetParam());
  PlanBuilder builder_;
  Random random_;
};

TEST_P(EncoderOps, AddsPositionsAndTheSecondTypeAfterEachSpansSeparator) {
  constexpr uint32_t kWidth = 524;
  const Slice x = builder_.input(kWidth);
  builder_.append(AddPositions{random_.normal(140 * kWidth), random_.normal(2 * kWidth), 7, x});
  Batch batch = batch_of({5, 150, 1, 4});
  for (const size_t row : {2, 4, 5 + 135, 155}) batch.tokens[row] = 7;
  check(batch, {x}, {x}, kFloatTolerance);
}

TEST_P(EncoderOps, AddsOneTypeWithoutPositions) {
  const Slice x = builder_.input(36);
  builder_.append(AddPositions{.types = random_.normal(36), .output = x});
  check(batch_of({3, 2}), {x}, {x}, kFloatTolerance);
}

// The mean is far from 0, where a variance from the sum of squares would lose its digits.
TEST_P(EncoderOps, NormalisesASumInPlaceOrBesideIt) {
  std::vector<Slice> inputs;
  std::vector<Slice> results;
  for (const auto& [width, adds, in_place] :
       {std::tuple(384U, true, true), {1156U, true, false}, {20U, false, false}}) {
    LayerNorm op{.input = builder_.input(width), .norm = random_.norm(width), .bias = random_.normal(width)};
    op.output = in_place ? op.input : builder_.input(width);
    inputs.push_back(op.input);
    if (adds) op.branch = inputs.emplace_back(builder_.input(width));
    results.insert(results.end(), {op.input, op.output});
    builder_.append(op);
  }
  check(batch_of({9}), inputs, results, 10 * kFloatTolerance, 1, 100);
}

// The two forms of GELU differ by 0.0005, which this tolerance tells apart.
TEST_P(EncoderOps, Activates) {
  std::vector<Slice> slices;
  for (const Activation function : {Activation::Gelu, Activation::TanhGelu, Activation::Tanh})
    builder_.append(Activate{function, slices.emplace_back(builder_.input(532))});
  check(batch_of({6}), slices, slices, kFloatTolerance / 10, 4);
}

TEST_P(EncoderOps, TakesTheMeanOfEachOutputsSpan) {
  const Slice x = builder_.input(100);
  const Slice means = builder_.mean(x);
  Batch batch = batch_of({1, 70, 3, 16});
  batch.outputs = {{.row = 89}, {.row = 0}, {.row = 1}};
  check(batch, {x}, {means}, kFloatTolerance);
}

TEST_P(EncoderOps, TurnsHeadsWithOrWithoutANorm) {
  const Slice turns = builder_.input(72);
  const std::vector heads{builder_.input(19 * 72), builder_.input(2 * 72), builder_.input(3 * 8)};
  builder_.append(TurnHeads{72, random_.norm(72), turns, 18, heads[0]});
  builder_.append(TurnHeads{72, {}, turns, 36, heads[1]});
  builder_.append(TurnHeads{.head_size = 8, .norm = random_.norm(8), .output = heads[2]});
  check(batch_of({5}), {turns, heads[0], heads[1], heads[2]}, heads, kFloatTolerance);
}

TEST_P(EncoderOps, ClampsInPlaceOrAfterANormOrIntoAGate) {
  const std::vector slices{builder_.input(532), builder_.input(532), builder_.input(532)};
  builder_.append(Clamp{slices[0], random_.norm(532), -0.5F, 1, false, slices[1]});
  builder_.append(Clamp{slices[0], {}, -2, 1.5F, true, slices[2]});
  builder_.append(Clamp{slices[0], {}, -1, 3, false, slices[0]});
  check(batch_of({4}), slices, slices, kFloatTolerance, 2);
}

TEST_P(EncoderOps, MergesRowsSideBySideOrIntoTheirMean) {
  const Slice x = builder_.input(532);
  const Slice joined = builder_.merge({x, 4});
  const Slice means = builder_.merge({x, 3, random_.normal(532), random_.normal(532)});
  Batch batch = batch_of({4, 4, 4});
  batch.outputs.resize(3);
  check(batch, {x}, {joined, means}, kFloatTolerance);
}

TEST_P(EncoderOps, AttendsWithinEachSpan) { check_attention(3, 32, {}, {1, 131, 33, 64, 2, 63}, 0); }

TEST_P(EncoderOps, AttendsWithRope) { check_attention(2, 72, {{1, 0.3F, 0.1F, 0.01F}}, {70, 5}, 1); }

TEST_P(EncoderOps, AttendsWithAdjacentPairsInSmallHeads) {
  check_attention(4, 8, {{1, 0.1F}, RopePairing::Adjacent, 1.2F}, {3, 18}, 2);
}

INSTANTIATE_TEST_SUITE_P(, EncoderOps, testing::ValuesIn(and_hip({"cpu", "vulkan"})),
                         [](const testing::TestParamInfo<std::string>& test) { return test.param; });

}  // namespace
}  // namespace ridge::test
