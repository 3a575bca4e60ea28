// What offloaded experts ask of the device.

#include <functional>

#include "backend/cpu/cpu_experts.h"
#include "backend/gpu/gpu_backend.h"
#include "backend/gpu/params/experts.h"
#include "gpu/fake_device.h"
#include "support/small_model.h"

namespace ridge::test {
namespace {

constexpr uint32_t kLayers = 4;
constexpr uint32_t kExperts = 16;
constexpr uint32_t kSlots = 4;  // at first, they hold the first experts
constexpr uint32_t kRows = 64;
constexpr uint64_t kExpertBytes = uint64_t{3} * 32 * kSmallWidth * sizeof(float);

Plan layers_of_experts() {
  Mixture op = std::get<Mixture>(SmallModel::mixture(kExperts).ops[0]);
  PlanBuilder builder;
  op.chosen = 2;
  op.input = builder.input(kSmallWidth);
  op.output = builder.input(kSmallWidth);
  for (uint32_t layer = 0; layer < kLayers; ++layer) builder.add_mixture(op);
  return std::move(builder).finish();
}

class Offloading : public testing::Test {
 protected:
  void load(DeviceKind kind) {
    log_.kernel = [this](const gpu::Dispatch& dispatch, const gpu::Buffers& buffers) {
      if (dispatch.pipeline.shader != "route_exporting") return;
      const std::span routes = buffers[dispatch.bindings.rbegin()[1].buffer]->mapped<gpu::params::Route>();
      for (size_t i = 0; i < routes.size(); ++i) routes[i] = {routes_[i % 2], 1};
    };
    backend_ = gpu::make_backend(std::make_unique<FakeDevice>(log_, kind),
                                 {.make_host_experts = [] { return make_cpu_experts(1); }});
    LoadOptions options{{.rows = kRows, .context = kRows}};
    options.memory_limit = backend_->memory_need(plan_, options).total() + kSlots * (kLayers - 1) * kExpertBytes;
    program_ = backend_->load(plan_, options);
    ASSERT_EQ(report().cached, kLayers * kSlots);
  }

  OffloadReport report() const { return program_->offload().value(); }

  // Returns the submissions after the step's first.
  size_t step(std::array<uint32_t, 2> routes, uint32_t rows = 1) {
    routes_ = routes;
    const size_t before = log_.driver_calls;
    program_->run({std::vector<uint32_t>(rows), {{.rows = rows}}});
    return log_.driver_calls - before - 1;
  }

  DeviceLog log_;
  std::array<uint32_t, 2> routes_{};
  Plan plan_ = layers_of_experts();
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Program> program_;
};

TEST_F(Offloading, DecodeSubmitsOnceALayerWhereverItsOneMissGoes) {
  load(DeviceKind::DiscreteGpu);
  EXPECT_EQ(step({0, 1}), kLayers);
  // The CPU computes the miss until it is busy enough to enter the cache.
  for (int token = 0; token < 5; ++token) EXPECT_EQ(step({0, 9}), kLayers);
  EXPECT_GT(report().cpu_routes, 0U);
  EXPECT_EQ(report().copied_bytes, kLayers * kExpertBytes);
}

TEST_F(Offloading, OnlyCopiesBesideTheCpusWorkTakeAnotherSubmission) {
  load(DeviceKind::DiscreteGpu);
  size_t most = 0;
  for (int token = 0; token < 5; ++token) {
    const OffloadReport before = report();
    const size_t submissions = step({8, 9});
    const uint64_t copies = (report().copied_bytes - before.copied_bytes) / kExpertBytes;
    EXPECT_LE(submissions, kLayers + std::min(copies, report().cpu_routes - before.cpu_routes));
    most = std::max(most, submissions);
  }
  EXPECT_GT(most, kLayers);
}

TEST_F(Offloading, AnIntegratedGpusRamHoldsOnlyTheUncachedExpertsWhichStayThere) {
  load(DeviceKind::IntegratedGpu);
  EXPECT_EQ(report().host_bytes - report().pinned_bytes, kLayers * (kExperts - kSlots) * kExpertBytes);
  EXPECT_FALSE(report().reads_file);
  for (int token = 0; token < 5; ++token) EXPECT_EQ(step({8, 9}), kLayers);
  EXPECT_EQ(report().copied_bytes, 0U);
  EXPECT_EQ(report().cpu_routes, 5 * 2 * kLayers);
}

TEST_F(Offloading, APromptSendsLikelyExpertsBeforeItsRoutesAreKnown) {
  load(DeviceKind::DiscreteGpu);
  step({0, 1}, kRows);
  EXPECT_EQ(report().hits, report().routes);
  EXPECT_GT(report().copied_bytes, 0U);
}

}  // namespace
}  // namespace ridge::test
