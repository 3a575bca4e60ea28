#pragma once

// Calls a function at intervals, on a thread of its own, from a short pause in the work until a long one.

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

namespace ridge::gpu {

class Heartbeat {
 public:
  using Seconds = std::chrono::duration<double>;

  Heartbeat(std::function<void()> beat, Seconds interval, Seconds duration);

  // The duration counts from the last of these calls.
  void note_work() { last_work_ = std::chrono::steady_clock::now(); }

 private:
  std::atomic<std::chrono::steady_clock::time_point> last_work_ = std::chrono::steady_clock::now();
  std::jthread thread_;
};

}  // namespace ridge::gpu
