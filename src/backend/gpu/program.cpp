#include "backend/gpu/program.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ridge::gpu {

GpuProgram::GpuProgram(Executor& executor, std::unique_ptr<LoweredPlan> lowered, Buffers buffers)
    : executor_(executor),
      lowered_(std::move(lowered)),
      buffers_(std::move(buffers)),
      batch_io_(executor.device().queue(), lowered_->context(), buffers_),
      hand_over_(executor, lowered_->context(), buffers_),
      steps_(executor, *lowered_, buffers_) {
  executor.run(Commands(executor, lowered_->preparation(), buffers_).recording(), Work::Kernels);
  const Context& context = lowered_->context();
  if (!context.experts.offloads()) return;
  LoadOptions options = context.options;
  options.offload.pinned_bytes -= std::min(options.offload.pinned_bytes, context.resources.need().host_state);
  offloader_ = std::make_unique<Offloader>(executor, context.experts, buffers_, options);
}

GpuProgram::~GpuProgram() {
  if (running_ || keeping_) executor_.device().queue().drain();
}

void GpuProgram::submit(const Batch& batch) {
  abandon_step();
  if (batch.pass == Pass::Keep) finish_keeping();
  write_inputs(batch);
  // An offloaded step submits its last segment in `wait`, when the pick's outputs have come anyway.
  const bool splits = batch.defers_pick && offloader_ == nullptr;
  const StepKey key{shape_of(batch), splits ? StepPart::BeforePick : StepPart::Whole};
  const Segments& segments = steps_.get(key);
  running_ = {key, segments, batch.defers_pick, start(segments)};
}

void GpuProgram::submit_pick(std::span<const Output> outputs) {
  if (!running_ || !running_->awaits_pick) throw Error("no batch awaits its pick");
  const BatchShape& shape = running_->key.shape;
  if (outputs.size() != shape.outputs) throw Error("a batch of {} outputs got {} picks", shape.outputs, outputs.size());
  batch_io_.write(outputs);
  if (running_->key.part == StepPart::BeforePick) {
    const Segments& pick = steps_.get({{.outputs = shape.outputs, .pass = shape.pass}, StepPart::Pick});
    const Submission picking = start(pick);
    // One wait serves both. If the layers have ended, the time since must not count as theirs.
    Submission& layers = running_->submission;
    if (layers.ticket.is_reached()) layers = picking;
    layers.ticket = picking.ticket;
  }
  running_->awaits_pick = false;
}

std::vector<Candidates> GpuProgram::wait() {
  if (!running_ || running_->awaits_pick) throw Error("a program was waited for without a whole batch");
  const RunningStep step = *std::exchange(running_, std::nullopt);
  if (step.key.shape.pass == Pass::Keep && executor_.clocked() == nullptr) {
    keeping_ = step;
    return {};
  }
  steps_.review(step.key, finish(step));
  finish_keeping();
  return batch_io_.read_candidates();
}

// An offloaded step is submitted piece by piece, and a clock must tell the copies' time from the kernels'.
bool GpuProgram::can_queue(std::span<const SliceRows> all) const {
  return offloader_ == nullptr && executor_.clocked() == nullptr && HandOver::can_queue(all);
}

void GpuProgram::write_ahead(std::span<const SliceRows> all) {
  can_queue(all) ? hand_over_.queue_writing(all) : Program::write_ahead(all);
}

void GpuProgram::wait_and_read(std::span<const SliceRows> all) {
  if (!can_queue(all)) return Program::wait_and_read(all);
  hand_over_.queue_reading(all);
  hand_over_.poll_reading();
  wait();
  hand_over_.finish_reading(all);
}

std::vector<KernelTime> GpuProgram::run_timed(const Batch& batch) {
  abandon_step();
  finish_keeping();
  write_inputs(batch);
  const BatchShape shape = shape_of(batch);
  const Segments& segments = steps_.get_timed(shape);
  finish({.key = {shape}, .segments = segments, .submission = start(segments)});
  std::vector<KernelTime> kernels;
  for (const Segment& segment : segments) {
    const std::vector<double> seconds = segment.commands.seconds();
    for (size_t i = 0; i < seconds.size(); ++i) {
      const Dispatch& dispatch = segment.commands.dispatches()[i];
      kernels.push_back({.op = dispatch.op,
                         .variant = std::string(dispatch.variant),
                         .kernel = std::string(dispatch.pipeline.shader),
                         .seconds = seconds[i],
                         .usually_fused = dispatch.usually_fused});
    }
  }
  return kernels;
}

std::optional<OffloadReport> GpuProgram::offload() const {
  return offloader_ ? std::optional(offloader_->report()) : std::nullopt;
}

// Given rows go straight to where the embed kernel, which leaves them out, writes the others.
void GpuProgram::write_inputs(const Batch& batch) {
  batch_io_.write(batch);
  if (batch.embeddings.empty()) return;
  for (const Op& op : lowered_->context().plan.ops) {
    const auto* embed = std::get_if<Embed>(&op);
    if (embed == nullptr || !embed->takes_given_rows) continue;
    for (const GivenRows& given : batch.embeddings) hand_over_.write_rows(embed->output, given.first_row, given.values);
  }
}

Submission GpuProgram::start(std::span<const Segment> segments) {
  if (segments.size() == 1) return executor_.submit(segments[0].commands.recording(), Work::Kernels);
  offloader_->start(segments);
  return {};
}

// Returns the seconds that one recording is known to have kept the GPU.
double GpuProgram::finish(const RunningStep& step) {
  if (step.segments.size() == 1) return executor_.wait(step.submission);
  offloader_->finish(step.segments, step.key.shape);
  return 0;
}

void GpuProgram::finish_keeping() {
  if (const std::optional<RunningStep> step = std::exchange(keeping_, std::nullopt))
    steps_.review(step->key, finish(*step));
}

// A caller that fails between `submit` and `wait` leaves a step running on the buffers and recordings.
void GpuProgram::abandon_step() noexcept {
  if (!std::exchange(running_, std::nullopt)) return;
  executor_.device().queue().drain();
  keeping_.reset();
}

}  // namespace ridge::gpu
