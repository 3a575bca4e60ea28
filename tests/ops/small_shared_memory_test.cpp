// The forms that variants take within 32 KiB of shared memory, which is all that AMD's Windows driver offers.

#include <gtest/gtest.h>

#include <algorithm>

#include "backend/vulkan/vulkan_backend.h"
#include "ops/harness.h"
#include "ops/ties.h"

namespace ridge::test {
namespace {

class SmallSharedMemory : public testing::TestWithParam<std::string> {
 protected:
  bool offers(const Plan& plan, const std::string& variant) const {
    return std::ranges::count(gpu_->variants(plan.ops[0]), variant, &VariantInfo::name) > 0;
  }

  // Three runs of keys, of which the last is short.
  void check_attention(const std::string& variant, uint32_t head_size, KvMode mode) {
    constexpr uint32_t kTokens = 70;
    const Attention op{.query = builder_.input(2 * head_size),
                       .key = builder_.input(head_size),
                       .value = builder_.input(head_size),
                       .heads = 2,
                       .kv_heads = 1,
                       .head_size = head_size,
                       .kv_mode = mode};
    const Slice result = builder_.attend(op);
    const Plan plan = std::move(builder_).finish();
    if (!offers(plan, variant)) GTEST_SKIP() << "the kernels do not handle this device's matrices";
    Comparison comparison(*gpu_, plan,
                          {{.rows = kTokens, .context = 128, .pages = 2}, Precision::Exact, {{"attention", variant}}});
    const std::vector<uint32_t> pages{1, 0};
    const Batch batch{std::vector<uint32_t>(kTokens), {{.rows = kTokens, .pages = pages}}};
    for (const Slice source : {op.query, op.key, op.value}) {
      std::vector<float> numbers = random_.normal(size_t{kTokens} * source.width);
      redraw_ties(op, source, batch, numbers, random_);
      comparison.write(source, numbers);
    }
    comparison.run(batch);
    comparison.expect_close(result, kTokens, 3 * kExactTolerance);
  }

  std::unique_ptr<Backend> gpu_ = make_vulkan_backend(0, {.most_shared_bytes = 32768});
  Random random_;
  PlanBuilder builder_;
};

TEST_P(SmallSharedMemory, KeysAndValuesTakeTurns) { check_attention("direct_128", 256, KvMode::F16); }

TEST_P(SmallSharedMemory, QuantisedKeysAndValuesTakeTurns) { check_attention("direct_64", 256, KvMode::Q8); }

TEST_P(SmallSharedMemory, ScoresTakeATurn) { check_attention("flash_32x2", 256, KvMode::F16); }

TEST_P(SmallSharedMemory, ScoresTakeATurnBetweenSlabs) { check_attention("flash_32x4", 512, KvMode::F16); }

TEST_P(SmallSharedMemory, TilesTakeShorterSteps) {
  constexpr uint32_t kColumns = 1024, kTokens = 19;
  const Slice input = builder_.input(kColumns);
  const Slice result = builder_.project(input, std::nullopt, {{random_.matrix(WeightType::Q4_K, 70, kColumns)}})[0];
  const Plan plan = std::move(builder_).finish();
  if (!offers(plan, "int8_64x128_split")) GTEST_SKIP() << "the device has no matrix units";
  for (const char* variant : {"int8_64x128_split", "int8_128x128_split"}) {
    SCOPED_TRACE(variant);
    Comparison comparison(*gpu_, plan,
                          {{.rows = kTokens, .context = kTokens}, Precision::Fast, {{"project", variant}}});
    comparison.write(input, random_.normal(size_t{kTokens} * kColumns));
    comparison.run(batch_of({kTokens}));
    comparison.expect_close(result, kTokens, kFastTolerance);
  }
}

INSTANTIATE_TEST_SUITE_P(, SmallSharedMemory, testing::Values("vulkan"), [](const auto& test) { return test.param; });

}  // namespace
}  // namespace ridge::test
