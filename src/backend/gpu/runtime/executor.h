#pragma once

// Submits work to a device, and holds what all programs on it share: the pacer, the clock and the CPU's experts.

#include <chrono>
#include <functional>
#include <memory>

#include "backend/gpu/device.h"
#include "backend/gpu/gpu_backend.h"
#include "backend/gpu/runtime/pacer.h"

namespace ridge::gpu {

// What the time of a recording counts as in a DeviceTime.
enum class Work { Kernels, Copies };

// Submitted work that the host has yet to wait for.
struct Submission {
  using Clock = std::chrono::steady_clock;

  Work work = Work::Kernels;
  Ticket ticket;
  Clock::time_point started;
  Clock::time_point submitted;
};

class Executor {
 public:
  Executor(Device& device, BackendOptions options);

  Device& device() const { return device_; }
  const BackendOptions& options() const { return options_; }
  Pacer& pacer() { return pacer_; }
  const Pacer& pacer() const { return pacer_; }
  HostExperts& host_experts();

  Submission submit(const Recording& recording, Work work);

  // Sleeps until the work has ended, and returns the seconds that it is known to have taken. If it ended while the host
  // was busy with other things, that is only the time spent on submitting it.
  double wait(const Submission& submission);

  void run(const Recording& recording, Work work) { wait(submit(recording, work)); }

  // Sums the device's time over all that `task` submits and waits for.
  DeviceTime clock(const std::function<void()>& task);

  // Null outside `clock`. Those who use the queue themselves add their times to it.
  DeviceTime* clocked() const { return clocked_; }

 private:
  Device& device_;
  BackendOptions options_;
  Pacer pacer_;
  std::unique_ptr<HostExperts> host_experts_;  // made on first use
  DeviceTime* clocked_ = nullptr;
};

}  // namespace ridge::gpu
