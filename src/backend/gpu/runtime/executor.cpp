#include "backend/gpu/runtime/executor.h"

#include <utility>

#include "base/error.h"

namespace ridge::gpu {

Executor::Executor(Device& device, BackendOptions options)
    : device_(device), options_(std::move(options)), pacer_(options_.submission_seconds, device.info().kind) {}

HostExperts& Executor::host_experts() {
  if (!options_.make_host_experts)
    throw Error("{} was opened without a CPU for experts that do not fit", device_.info().name);
  if (host_experts_ == nullptr) host_experts_ = options_.make_host_experts();
  return *host_experts_;
}

Submission Executor::submit(const Recording& recording, Work work) {
  const auto started = Submission::Clock::now();
  const Ticket ticket = device_.queue().submit(recording, {}, clocked_ != nullptr);
  return {work, ticket, started, Submission::Clock::now()};
}

double Executor::wait(const Submission& submission) {
  const bool was_running = !submission.ticket.is_reached();
  submission.ticket.wait();
  const auto ended = was_running ? Submission::Clock::now() : submission.submitted;
  if (clocked_ != nullptr) {
    double& sum = submission.work == Work::Kernels ? clocked_->kernels : clocked_->copies;
    for (const Interval& interval : device_.queue().take_intervals()) sum += interval.end - interval.start;
  }
  return std::chrono::duration<double>(ended - submission.started).count();
}

DeviceTime Executor::clock(const std::function<void()>& task) {
  // A task that failed may have left some.
  device_.queue().drain();
  device_.queue().take_intervals();
  DeviceTime time;
  clocked_ = &time;
  try {
    task();
  } catch (...) {
    clocked_ = nullptr;
    throw;
  }
  clocked_ = nullptr;
  return time;
}

}  // namespace ridge::gpu
