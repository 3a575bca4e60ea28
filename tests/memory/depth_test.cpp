// What a mocked Radeon is asked to do as the context fills.

#include <gtest/gtest.h>

#include <bit>

#include "backend/gpu/lowered_plan.h"
#include "backend/gpu/runtime/pacer.h"
#include "graph/kv_modes.h"
#include "memory/mock_radeon.h"

namespace ridge::test {
namespace {

using gpu::Dispatch;
using gpu::Dispatches;

constexpr uint32_t kFull = 131072;
constexpr uint32_t kChunk = 2048;
constexpr Capacity kCapacity{.rows = kChunk, .context = kFull, .pages = kFull / kPageTokens};

bool is_flash(const Dispatch& dispatch) { return dispatch.pipeline.shader.starts_with("flash"); }

Dispatches step_at(const gpu::LoweredPlan& lowered, uint32_t rows, uint32_t position) {
  return lowered.step(gpu::shape_of({std::vector<uint32_t>(rows), {{.rows = rows, .position = position}}, {{}}}));
}

uint32_t workgroups(const Dispatch& dispatch) { return dispatch.groups[0] * dispatch.groups[1] * dispatch.groups[2]; }

TEST(Depth, NoDepthOrKvModeChangesThePath) {
  const Plan f16 = shapes_of_9b(4);
  for (const gpu::Features& features : {kRdna2, kRdna3}) {
    const gpu::LoweredPlan usual(features, f16, {kCapacity});
    for (const KvModeInfo& mode : kv_modes()) {
      const Plan plan = with_kv_mode(f16, mode.mode);
      const gpu::LoweredPlan lowered(features, plan, {kCapacity});
      for (const uint32_t rows : {1U, kChunk}) {
        const Dispatches shallow = step_at(usual, rows, 0);
        for (const uint32_t position : {0U, 32767U, 32768U, 65536U, kFull - rows}) {
          SCOPED_TRACE(format_text("{}, {} rows at {}", mode.name, rows, position));
          const Dispatches deep = step_at(lowered, rows, position);
          EXPECT_TRUE(std::ranges::equal(deep, shallow, {}, &Dispatch::variant, &Dispatch::variant));
          const Dispatch& flash = *std::ranges::find_if(deep, is_flash);
          EXPECT_EQ(flash.pipeline.shader.starts_with("flash_matrix"), static_cast<bool>(features.f16_matrix));
          EXPECT_GE(workgroups(flash), position == 0 ? 32U : 256U);
        }
      }
    }
  }
}

TEST(Depth, EachKvModeTakesItsStatedBytes) {
  const std::map<KvMode, uint64_t> bytes{
      {KvMode::F16, 1024}, {KvMode::Q8, 544}, {KvMode::Asym4, 404}, {KvMode::Asym3, 372}, {KvMode::Asym2, 340}};
  for (const auto& [mode, for_a_head] : bytes) {
    const Plan plan = with_kv_mode(shapes_of_9b(4), mode);
    EXPECT_EQ(plan.state().paged_bytes_per_token, 4 * for_a_head);
    EXPECT_EQ(gpu::size_plan(kRdna3, plan, {kCapacity}).state - gpu::size_plan(kRdna3, plan, {}).state,
              4 * for_a_head * (kFull - kPageTokens));
  }
}

// Runs steps as a program does, on a GPU that takes the time that its rates say.
class PacedGpu {
 public:
  PacedGpu(double budget, double product_rate, double attention_rate, DeviceKind kind = DeviceKind::DiscreteGpu)
      : pacer_(budget, kind), product_rate_(product_rate), attention_rate_(attention_rate) {}

  void run(uint32_t rows, uint32_t position) {
    const uint32_t depth = std::bit_ceil(position + rows);
    const auto [place, is_new] = recordings_.try_emplace({rows, depth});
    Recording& recording = place->second;
    if (is_new) {
      recording.dispatches = step_at(lowered_, rows, position);
      recording.pieces = pacer_.cut(recording.dispatches);
      recording.timed = pacer_.is_long(recording.dispatches);
      ++recordings;
    }
    std::vector<double> seconds;
    std::vector<double> jobs(recording.pieces.back().job + 1);
    for (const gpu::Piece& piece : recording.pieces) {
      const Dispatch& dispatch = recording.dispatches[piece.dispatch];
      const double rate = is_flash(dispatch) ? attention_rate_ * depth / (position + rows / 2.0) : product_rate_;
      jobs[piece.job] += seconds.emplace_back(5e-6 + dispatch.operations / rate / piece.passes);
    }
    longest = std::max(longest, std::ranges::max(jobs));
    last_jobs = jobs.size();
    if (recording.timed ? pacer_.review(recording.dispatches, recording.pieces, seconds)
                        : pacer_.review_untimed(recording.dispatches, jobs[0])) {
      recordings_.erase(place);
    }
  }

  void fill() {
    for (uint32_t position = 0; position < kFull; position += kChunk) run(kChunk, position);
  }

  double longest = 0;
  size_t last_jobs = 0;
  uint32_t recordings = 0;

 private:
  struct Recording {
    Dispatches dispatches;
    std::vector<gpu::Piece> pieces;
    bool timed = false;
  };

  Plan plan_ = shapes_of_9b();
  gpu::LoweredPlan lowered_{kRdna3, plan_, {kCapacity}};
  gpu::Pacer pacer_;
  double product_rate_;
  double attention_rate_;
  std::map<std::pair<uint32_t, uint32_t>, Recording> recordings_;
};

TEST(Submissions, StayWithinTheBudgetWhileASlowGpuFills) {
  PacedGpu gpu(0.2, 20e12, 1e12);  // a single attention would take 4 s
  gpu.fill();
  EXPECT_LT(gpu.longest, 0.2);
  EXPECT_LT(gpu.recordings, 24U);
}

TEST(Submissions, StayShortWhenADeepConversationIsRestored) {
  for (const bool warm : {false, true}) {
    PacedGpu gpu(0.2, 60e12, 1e12);
    if (warm) gpu.run(kChunk, 0);
    gpu.run(kChunk, kFull - kChunk);
    gpu.run(1, kFull - 1);
    EXPECT_LT(gpu.longest, 0.5);
  }
}

// Windows resets a GPU after 2 s. With two compute units, one product alone would take that long.
TEST(Submissions, StayFarFromAResetOnTheSmallestGpus) {
  for (const uint32_t position : {0U, kFull - kChunk}) {
    PacedGpu gpu(0.2, 0.2e12, 0.1e12, DeviceKind::IntegratedGpu);
    for (const uint32_t rows : {kChunk, 1U, 8U, kChunk}) gpu.run(rows, position);
    EXPECT_LT(gpu.longest, 0.5);
  }
}

TEST(Submissions, FollowASmallBudget) {
  PacedGpu gpu(0.02, 100e12, 30e12);
  gpu.fill();
  EXPECT_LT(gpu.longest, 0.02);
}

TEST(Submissions, AreFewOnAFastGpu) {
  PacedGpu gpu(0.2, 600e12, 170e12);
  gpu.run(1, 100);
  EXPECT_EQ(gpu.last_jobs, 1U);
  for (int i = 0; i < 5; ++i) gpu.run(kChunk, 0);
  EXPECT_EQ(gpu.last_jobs, 1U);
  EXPECT_EQ(gpu.recordings, 3U);
}

TEST(Submissions, LearnFromAnOverrun) {
  PacedGpu gpu(0.2, 0.02e12, 0.02e12);
  gpu.run(1, 100);
  EXPECT_GT(gpu.longest, 0.5);
  gpu.run(1, 101);
  gpu.run(1, 102);
  EXPECT_GT(gpu.last_jobs, 5U);
}

}  // namespace
}  // namespace ridge::test
