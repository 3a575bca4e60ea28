#include "engine/memory_plan.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "support/small_model.h"

namespace ridge::test {
namespace {

constexpr uint64_t kMiB = 1 << 20;

// 1000 MiB of weights, 4 MiB a page and 1/4 MiB a row. Of its free memory, 512 MiB are left to the desktop.
class Card final : public Backend {
 public:
  explicit Card(DeviceKind kind = DeviceKind::DiscreteGpu) : kind_(kind) {}

  DeviceInfo device() const override { return {"Card", "driver", kind_, 8192 * kMiB}; }
  std::vector<VariantInfo> variants(const Op& /*op*/) const override { return {{"narrow"}, {"wide"}}; }
  MemoryNeed memory_need(const Plan& /*plan*/, const LoadOptions& options) const override {
    return {1000 * kMiB, options.capacity.pages * 4 * kMiB, options.capacity.rows * kMiB / 4};
  }
  std::unique_ptr<Program> load(const Plan& /*plan*/, const LoadOptions& /*options*/) override {
    throw Error("planning must not allocate");
  }

 private:
  DeviceKind kind_;
};

using Fit = std::pair<uint32_t, uint32_t>;  // context and rows

Fit fit(const Workload& workload, const Card& card = Card()) {
  const Capacity capacity = plan_memory(card, SmallModel::plan(SmallModel::Kind::Hybrid), workload).capacity;
  return {capacity.context, capacity.rows};
}

std::string refusal(const Workload& workload) {
  try {
    fit(workload);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST(MemoryPlan, ASharedPoolHoldsOneContextAndKeepsItsChunksWide) {
  const auto plan = [](uint32_t context, std::optional<uint64_t> cache_bytes) {
    const Workload workload{.context = {context}, .sequences = 8, .shares_pages = true, .cache_bytes = cache_bytes};
    return plan_memory(Card(), SmallModel::plan(SmallModel::Kind::Hybrid), workload).capacity;
  };
  EXPECT_EQ(plan(32768, 0).pages, 512 + 2);
  EXPECT_EQ(plan(32768, 0).slots, 8 + 2);
  EXPECT_EQ(plan(131072, 0).rows, 2048);
  EXPECT_EQ(plan(131072, 0).context, ((8192 - 512 - 1000 - 512) / 4 - 2) * kPageTokens);
  EXPECT_THROW(plan(131072, 4 * kMiB), OutOfMemory);
}

TEST(MemoryPlan, ChunksSuitTheDeviceAndTheContext) {
  EXPECT_EQ(fit({.context = {32768}}), Fit(32768, 2048));
  EXPECT_EQ(fit({.context = {32768}}, Card(DeviceKind::Cpu)), Fit(32768, 512));
  EXPECT_EQ(fit({.context = {100}}), Fit(100, 100));
}

TEST(MemoryPlan, ChunksShrinkBeforeTheContext) {
  const auto leaving = [](uint64_t mebibytes) { return mebibytes * kMiB * 32 / 31 + 1; };  // after the headroom
  EXPECT_EQ(fit({.context = {32768}, .memory_limit = leaving(1000 + 2048 + 256)}), Fit(32768, 1024));
  EXPECT_EQ(fit({.context = {32768}, .memory_limit = leaving(1000 + 1024 + 64)}), Fit(16384, 256));
  EXPECT_EQ(fit({.context = {32768, true}, .memory_limit = leaving(1000 + 2048 + 8)}), Fit(32768, 32));
  EXPECT_EQ(fit({.context = {32768}, .rows = {2048, true}, .memory_limit = leaving(1000 + 1024 + 512)}),
            Fit(16384, 2048));
}

TEST(MemoryPlan, AMisfitNamesTheLargestContextThatFits) {
  EXPECT_EQ(
      refusal({.context = {131072, true}}),
      "the model needs 9.0 GiB at a context of 131072 (weights 1000.0 MiB, KV and state 8.0 GiB, scratch 8.0 MiB) but "
      "Card can spare 7.5 GiB; a context of 106752 would fit (the context size 106752)");
  EXPECT_EQ(fit({.context = {106752, true}}), Fit(106752, 32));
  EXPECT_NE(refusal({.context = {106753, true}}), "accepted");
}

TEST(MemoryPlan, ALimitNeverRaisesWhatTheDeviceHas) {
  EXPECT_NE(refusal({.context = {131072, true}, .memory_limit = 100000 * kMiB}), "accepted");
  EXPECT_TRUE(
      refusal({.context = {4096}, .memory_limit = 900 * kMiB})
          .ends_with(
              "but the memory limit allows 900.0 MiB, less 28.1 MiB of headroom; raise the memory limit or use a "
              "smaller quantisation"));
}

TEST(MemoryPlan, AForcedVariantMustExist) {
  EXPECT_EQ(refusal({.context = {64}, .forced_variants = {{"delta", "wide"}}}), "accepted");
  EXPECT_TRUE(refusal({.context = {64}, .forced_variants = {{"delta", "tall"}}}).ends_with("choose from narrow, wide"));
  EXPECT_TRUE(refusal({.context = {64}, .forced_variants = {{"gamma", "wide"}}}).starts_with("this model has no op"));
}

}  // namespace
}  // namespace ridge::test
