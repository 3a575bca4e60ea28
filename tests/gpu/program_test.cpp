// What a program asks of its device, and when.

#include <numeric>
#include <thread>

#include "backend/cpu/cpu_experts.h"
#include "backend/gpu/gpu_backend.h"
#include "backend/gpu/recorded_steps.h"
#include "gpu/fake_device.h"
#include "gpu/picking_mixture.h"

namespace ridge::test {
namespace {

constexpr uint32_t kMostSteps = gpu::RecordedSteps::kMostSteps;
constexpr uint32_t kContext = 256;
constexpr std::array<uint32_t, kContext / kPageTokens> kPages{0, 1, 2, 3};
const LoadOptions kOptions{{.rows = kContext, .context = kContext, .pages = kPages.size(), .slots = 2}};

Batch batch_of(uint32_t rows, bool defers_pick = false) {
  return {.tokens = std::vector<uint32_t>(rows),
          .spans = {{.rows = rows, .pages = kPages}},
          .outputs = {{.row = rows - 1}},
          .defers_pick = defers_pick};
}

bool picks(const Script& script) { return std::ranges::count(script, "pick_merge") > 0; }

class OnFakeDevice : public testing::Test {
 protected:
  OnFakeDevice() { load(SmallModel::plan(SmallModel::Kind::Hybrid), kOptions); }

  void TearDown() override {
    program_.reset();
    EXPECT_EQ(under_way(), 0U);
    EXPECT_EQ(log_.recordings_alive, 0U);
    EXPECT_EQ(log_.buffers_alive, 0U);
  }

  void load(Plan plan, const LoadOptions& options) {
    program_.reset();
    plan_ = std::move(plan);
    program_ = backend_->load(plan_, options);
  }

  size_t under_way() const { return log_.submitted.size() - log_.finished; }

  size_t recordings_for(const Batch& batch) {
    const size_t before = log_.recordings_made;
    program_->run(batch);
    return log_.recordings_made - before;
  }

  DeviceLog log_;
  std::unique_ptr<FakeDevice> device_ = std::make_unique<FakeDevice>(log_);
  gpu::Queue& queue_ = device_->queue();
  std::unique_ptr<Backend> backend_ =
      gpu::make_backend(std::move(device_), {.make_host_experts = [] { return make_cpu_experts(1); }});
  Plan plan_;
  std::unique_ptr<Program> program_;
};

TEST_F(OnFakeDevice, ADecodeStepIsOneSubmissionAndMakesNothing) {
  program_->run(batch_of(1));
  const DeviceLog before = log_;
  program_->submit(batch_of(1));
  EXPECT_EQ(under_way(), 1U);
  EXPECT_TRUE(picks(log_.submitted.back()));
  EXPECT_EQ(program_->wait().size(), 1U);
  EXPECT_EQ(under_way(), 0U);
  EXPECT_EQ(log_.submitted.size(), before.submitted.size() + 1);
  EXPECT_EQ(log_.recordings_made, before.recordings_made);
  EXPECT_EQ(log_.buffers_made, before.buffers_made);
}

TEST_F(OnFakeDevice, ADeferredPickIsQueuedBehindTheRunningLayers) {
  program_->run(batch_of(1));
  Script whole = log_.submitted.back();
  program_->submit(batch_of(1, true));
  Script parts = log_.submitted.back();
  EXPECT_FALSE(picks(parts));
  program_->submit_pick(std::array{Output{.candidates = 5}});
  EXPECT_EQ(under_way(), 2U);
  EXPECT_EQ(program_->wait().at(0).best.size(), 5U);
  EXPECT_EQ(under_way(), 0U);

  std::ranges::copy(log_.submitted.back(), std::back_inserter(parts));
  std::erase(whole, "|");
  std::erase(parts, "|");
  EXPECT_EQ(parts, whole);
}

TEST_F(OnFakeDevice, TheClockCountsBothPartsOfADeferredStep) {
  const DeviceTime time = backend_->instruments()->clock([&] {
    program_->submit(batch_of(1, true));
    program_->submit_pick(std::array{Output{}});
    program_->wait();
    program_->copy_slot(0, 1);
  });
  EXPECT_EQ(time.kernels, 2);
  EXPECT_EQ(time.copies, 1);
}

TEST_F(OnFakeDevice, AnOffloadedStepStartsAtOnceAndPicksLast) {
  load(picking_mixture(), with_experts_on_cpu(kOptions));
  ASSERT_TRUE(program_->offload());
  program_->submit(batch_of(1, true));
  program_->submit_pick(std::array{Output{.candidates = 5}});
  EXPECT_EQ(under_way(), 2U);  // the routing, and the cached experts
  EXPECT_FALSE(picks(log_.submitted.back()));
  EXPECT_EQ(program_->wait().at(0).best.size(), 5U);
  EXPECT_EQ(under_way(), 0U);
  EXPECT_TRUE(picks(log_.submitted.back()));
}

TEST_F(OnFakeDevice, AStepThatIsNeverWaitedForEndsBeforeTheNextOrTheProgram) {
  program_->submit(batch_of(1, true));
  EXPECT_THROW(program_->wait(), Error);
  EXPECT_THROW(program_->submit_pick({}), Error);
  program_->submit(batch_of(1));
  EXPECT_EQ(under_way(), 1U);
  EXPECT_THROW(program_->submit_pick(std::array{Output{}}), Error);
}

TEST_F(OnFakeDevice, TimeThatTheHostSpendsElsewhereIsNotTheGpus) {
  constexpr std::chrono::duration<double> kAway{0.5};
  for (const bool defers : {false, true}) {
    program_->submit(batch_of(1, defers));
    queue_.drain();
    std::this_thread::sleep_for(kAway);
    if (defers) program_->submit_pick(std::array{Output{}});
    program_->wait();
    EXPECT_LT(backend_->usage().longest_submission, kAway.count());
  }
}

TEST_F(OnFakeDevice, DecodesRecordingSurvivesManyPromptLengths) {
  ASSERT_EQ(recordings_for(batch_of(1)), 1U);
  const size_t others = log_.recordings_alive - 1;
  for (uint32_t rows = 2; rows < 3 * kMostSteps; ++rows) {
    ASSERT_EQ(recordings_for(batch_of(rows)), 1U);
    ASSERT_EQ(log_.recordings_alive - others, std::min(rows, kMostSteps));
    ASSERT_EQ(recordings_for(batch_of(1)), 0U) << rows;
  }
}

TEST_F(OnFakeDevice, OnlyTheLeastRecentlyUsedRecordingIsEvicted) {
  for (uint32_t rows = 1; rows <= kMostSteps; ++rows) program_->run(batch_of(rows));
  program_->run(batch_of(1));
  program_->run(batch_of(kMostSteps + 1));
  for (uint32_t rows = 1; rows <= kMostSteps + 1; ++rows) {
    if (rows == 2) continue;
    EXPECT_EQ(recordings_for(batch_of(rows)), 0U) << rows;
  }
  EXPECT_EQ(recordings_for(batch_of(2)), 1U);
}

TEST_F(OnFakeDevice, HandOversMakeNothingAfterTheFirst) {
  const Slice stream = std::get<Embed>(plan_.ops[0]).output;
  const auto hand_over = [&](uint8_t value) {
    const std::vector<float> rows(size_t{3} * stream.width, value);
    std::vector<float> rows_back(rows.size());
    program_->write(stream, 2, rows);
    program_->read(stream, 2, rows_back);
    EXPECT_EQ(rows_back, rows);
    for (const StatePart part : {StatePart::Page, StatePart::Slot}) {
      const std::vector state(program_->state_bytes(part), std::byte{value});
      std::vector<std::byte> state_back(state.size());
      program_->write_state(part, 0, state.data());
      part == StatePart::Page ? program_->copy_page(0, 1) : program_->copy_slot(0, 1);
      program_->read_state(part, 1, state_back.data());
      EXPECT_TRUE(state_back == state);
    }
  };
  hand_over(1);
  const DeviceLog before = log_;
  hand_over(2);
  EXPECT_EQ(log_.buffers_made, before.buffers_made);
  EXPECT_EQ(log_.recordings_made, before.recordings_made);
}

TEST_F(OnFakeDevice, ManyRowsPassThroughASmallStagingBuffer) {
  constexpr uint32_t kWidth = 40000;
  PlanBuilder builder;
  const Slice wide = builder.input(kWidth);
  builder.gather(wide);
  load(std::move(builder).finish(), kOptions);
  std::vector<float> rows(size_t{kWidth} * (kContext - 1));
  std::iota(rows.begin(), rows.end(), 0.0F);
  program_->write(wide, 1, rows);
  std::vector<float> back(rows.size() - kWidth);
  program_->read(wide, 2, back);
  EXPECT_TRUE(std::equal(back.begin(), back.end(), rows.begin() + kWidth));
  EXPECT_LE(log_.largest_host_buffer, 16 * kMiB);
}

}  // namespace
}  // namespace ridge::test
