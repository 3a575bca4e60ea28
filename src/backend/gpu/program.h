#pragma once

// A lowered plan with its buffers, which runs batches by replaying recordings.

#include <memory>
#include <optional>

#include "backend/gpu/batch_io.h"
#include "backend/gpu/hand_over.h"
#include "backend/gpu/offload/offloader.h"
#include "backend/gpu/recorded_steps.h"

namespace ridge::gpu {

class GpuProgram final : public Program {
 public:
  // The buffers hold their first content. This runs the plan's preparation on them.
  GpuProgram(Executor& executor, std::unique_ptr<LoweredPlan> lowered, Buffers buffers);
  ~GpuProgram() override;
  GpuProgram(const GpuProgram&) = delete;
  GpuProgram& operator=(const GpuProgram&) = delete;

  void submit(const Batch& batch) override;
  void submit_pick(std::span<const Output> outputs) override;
  std::vector<Candidates> wait() override;
  std::vector<KernelTime> run_timed(const Batch& batch) override;

  void read(Slice slice, uint32_t row, std::span<float> values) override { hand_over_.read_rows(slice, row, values); }
  void write(Slice slice, uint32_t row, std::span<const float> values) override {
    hand_over_.write_rows(slice, row, values);
  }
  void write_ahead(std::span<const SliceRows> all) override;
  void wait_and_read(std::span<const SliceRows> all) override;
  void copy_slot(uint32_t from, uint32_t to) override { hand_over_.copy_state(StatePart::Slot, from, to); }
  void copy_page(uint32_t from, uint32_t to) override { hand_over_.copy_state(StatePart::Page, from, to); }
  size_t state_bytes(StatePart part) const override { return hand_over_.state_bytes(part); }
  void read_state(StatePart part, uint32_t at, std::byte* bytes) override { hand_over_.read_state(part, at, bytes); }
  void write_state(StatePart part, uint32_t at, const std::byte* bytes) override {
    hand_over_.write_state(part, at, bytes);
  }
  std::optional<OffloadReport> offload() const override;
  void poison() override { hand_over_.poison(); }

 private:
  // A batch between `submit` and `wait`.
  struct RunningStep {
    StepKey key;
    std::span<const Segment> segments;
    bool awaits_pick = false;
    Submission submission;  // unless the offloader runs the segments
  };

  bool can_queue(std::span<const SliceRows> all) const;
  void write_inputs(const Batch& batch);
  Submission start(std::span<const Segment> segments);
  double finish(const RunningStep& step);
  void finish_keeping();
  void abandon_step() noexcept;

  Executor& executor_;
  std::unique_ptr<LoweredPlan> lowered_;
  Buffers buffers_;
  BatchIo batch_io_;
  HandOver hand_over_;
  RecordedSteps steps_;
  std::unique_ptr<Offloader> offloader_;
  std::optional<RunningStep> running_;
  // A Pass::Keep returns nothing, so nobody need wait for it. All later work queues up behind it.
  std::optional<RunningStep> keeping_;
};

}  // namespace ridge::gpu
