// A model that the driver moves out of VRAM: what is decided on a mocked card, and that carrying it out loses nothing.

#include "backend/gpu/runtime/residency.h"

#include <cmath>

#include "backend/gpu/runtime/heartbeat.h"
#include "engine/engine.h"
#include "lab/sample_model.h"
#include "memory/mock_radeon.h"
#include "support/backends.h"

namespace ridge::test {
namespace {

using namespace std::chrono_literals;
using Lines = std::vector<std::string>;
using gpu::VramState;

// 24 GiB, which a model fills to within 512 MiB. As with RADV, nothing comes back by itself.
class CrowdedCard : public testing::Test, public gpu::Tenant {
 protected:
  static constexpr uint64_t kVram = 24 * kGiB;
  static constexpr uint64_t kLoaded = kVram - 512 * kMiB;

  void let_others_take(uint64_t bytes) {
    others_ = bytes;
    present_ = std::min(present_, kVram - others_);
  }

  uint64_t do_without(uint64_t bytes) override {
    held_ = kLoaded - std::min(bytes, for_speed_);
    present_ = std::min(present_, held_);
    if (bytes == 0) move_back();
    return kLoaded - held_;
  }

  void move_back() override {
    ++moves_;
    present_ = std::min(held_, kVram - others_);
  }

  Lines work_for(std::chrono::seconds time) {
    for (const auto end = now_ + time; now_ < end; now_ += 1s) watch_.tend(*this, now_);
    return std::exchange(told_, {});
  }

  uint64_t for_speed_ = 3 * kGiB;
  uint64_t held_ = kLoaded;
  uint64_t present_ = kLoaded;
  uint64_t others_ = 0;
  uint32_t looks_ = 0;
  uint32_t moves_ = 0;
  Lines told_;
  gpu::ResidencyWatch::Clock::time_point now_;
  gpu::ResidencyWatch watch_{[this] {
                               ++looks_;
                               return VramState{held_ - present_, kVram - others_ - present_};
                             },
                             [this](const Message& line) { told_.push_back(line.text(plain_name)); }, 10};
};

TEST_F(CrowdedCard, AModelThatIsLeftAloneIsOnlyLookedAtNowAndThen) {
  let_others_take(500 * kMiB);
  EXPECT_EQ(work_for(100s), Lines{});
  EXPECT_EQ(looks_, 10U);
  EXPECT_EQ(moves_, 0U);
}

TEST_F(CrowdedCard, WhatIsKeptForSpeedYieldsToAnotherProgramAndReturnsAfterIt) {
  let_others_take(2 * kGiB);
  EXPECT_EQ(work_for(300s),
            (Lines{"the driver has moved 1.5 GiB of the model out of VRAM, which another program is using; bringing it "
                   "back",
                   "the model is back in VRAM, without 2.0 GiB that was kept only for speed"}));
  EXPECT_EQ(present_, held_);

  let_others_take(0);
  EXPECT_EQ(work_for(30s), Lines{});
  EXPECT_EQ(work_for(300s), Lines{"VRAM is free again, so 2.0 GiB more is kept for speed"});
  EXPECT_EQ(present_, kLoaded);
}

TEST_F(CrowdedCard, AfterASleepNothingIsGivenUp) {
  present_ = 0;
  EXPECT_EQ(work_for(1s).back(), "the model is back in VRAM");
  EXPECT_EQ(present_, kLoaded);
}

TEST_F(CrowdedCard, WithoutRoomItSaysSoOnceAndWaitsForSome) {
  for_speed_ = kGiB;
  let_others_take(4 * kGiB);
  const Lines told = work_for(600s);
  ASSERT_EQ(told.size(), 2U);
  EXPECT_TRUE(told[1].starts_with("2.5 GiB of the model cannot return to VRAM")) << told[1];
  EXPECT_EQ(moves_, 2U);

  let_others_take(kGiB);
  EXPECT_TRUE(work_for(10s).at(0).starts_with("the model is back in VRAM"));
  EXPECT_EQ(present_, held_);
}

// A real back end, told at each look what the test has set.
class Displaced : public testing::Test {
 protected:
  Displaced() {
    model_.fill();
    const gpu::BackendOptions common{
        .make_host_experts = [] { return make_cpu_experts(1); },
        .on_warning = [this](const Message& line) { told_.push_back(line.text(plain_name)); },
        .vram_watch_seconds = 0,
        .read_vram = [this] { return state_; }};
    gpu_ = make_vulkan_backend(0, validated({}), common);
  }

  static constexpr VramState kCrowded{kGiB, 0};
  static constexpr VramState kVacated{kGiB, 4 * kGiB};
  static constexpr VramState kBack{0, 4 * kGiB};

  SampleModel model_{{SampleSize::kFewestLayers, SampleSize::kLeastWidth}};
  VramState state_;
  Lines told_;
  std::unique_ptr<Backend> gpu_;
};

TEST_F(Displaced, AConversationGoesOnWithTheSameBits) {
  const LoadOptions options{{.rows = 4, .context = 64},
                            Precision::Fast,
                            {{"project", "dot_64x64"}, {"attention", "plain_16"}, {"delta", "recurrent"}}};
  const auto converse = [&](const std::vector<VramState>& states) {
    Engine engine(*gpu_, model_.plan(), options);
    Sequence sequence = engine.new_sequence();
    std::vector<float> logits(states.size() * engine.vocabulary_size());
    for (uint32_t step = 0; step < states.size(); ++step) {
      state_ = states[step];
      engine.step({sequence, std::array{step, step + 100}, {{1}}});
      engine.read_logits(0, std::span(logits).subspan(step * engine.vocabulary_size(), engine.vocabulary_size()));
    }
    return logits;
  };
  std::vector<VramState> states{kBack, kCrowded, kVacated};
  states.resize(11, kBack);
  const std::vector<float> undisturbed = converse(std::vector(states.size(), kBack));
  EXPECT_TRUE(std::ranges::all_of(undisturbed, [](float logit) { return std::isfinite(logit); }));
  EXPECT_EQ(told_, Lines{});
  EXPECT_TRUE(converse(states) == undisturbed);
  ASSERT_EQ(told_.size(), 4U);
  EXPECT_TRUE(told_[2].starts_with("the model is back in VRAM, without ")) << told_[2];
  EXPECT_TRUE(told_[3].starts_with("VRAM is free again")) << told_[3];
}

TEST_F(Displaced, ExpertsLeaveForTheCpuAndReturn) {
  const Plan plan{model_.other_ops().buffers, {model_.other_ops().ops[0]}};
  const auto& op = std::get<Mixture>(plan.ops[0]);
  const auto program = gpu_->load(plan, {{}, Precision::Exact, {{"experts", "vec_f32"}}});
  std::vector<float> input(op.input.width);
  for (size_t i = 0; i < input.size(); ++i) input[i] = std::sin(static_cast<float>(i));
  const auto step = [&](VramState state) {
    state_ = state;
    std::vector<float> output(op.output.width);
    program->write(op.input, 0, input);
    program->write(op.output, 0, output);
    program->run({{0}, {{.rows = 1}}});
    program->read(op.output, 0, output);
    return output;
  };
  const std::vector<float> whole = step(kBack);
  EXPECT_FALSE(program->offload());
  const std::vector<float> offloaded = step(kCrowded);
  EXPECT_EQ(program->offload().value().cached, 0U);
  const float largest = std::ranges::max(whole);
  EXPECT_GT(largest, 0);
  for (size_t i = 0; i < whole.size(); ++i) EXPECT_NEAR(offloaded[i], whole[i], 1e-3 * largest);
  for (int look = 0; look < 7; ++look) step(kBack);
  EXPECT_FALSE(program->offload());
  EXPECT_TRUE(step(kBack) == whole);
}

TEST(Heartbeat, BeatsUntilItsTimeIsUpAndAgainAfterWork) {
  std::atomic<int> beats = 0;
  gpu::Heartbeat heartbeat([&] { ++beats; }, 1ms, 50ms);
  const auto beats_in = [&](std::chrono::milliseconds time) {
    const int before = beats;
    std::this_thread::sleep_for(time);
    return beats - before;
  };
  for (int pause = 0; pause < 2; ++pause) {
    int waits = 0;
    for (const int before = beats; beats < before + 3 && waits < 1000; ++waits) {
      heartbeat.note_work();
      std::this_thread::sleep_for(10ms);
    }
    EXPECT_LT(waits, 1000);
    beats_in(60ms);
    EXPECT_LE(beats_in(100ms), 1);  // one may have been under way
  }
}

}  // namespace
}  // namespace ridge::test
