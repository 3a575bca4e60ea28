// A thread that does tasks one after another.

#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace ridge {

// Once a task has thrown, the later ones are dropped, and every wait throws that exception. The thread is in the
// FileGroup of the one that made it.
class Worker {
 public:
  Worker();
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  // Returns the task's number, for `wait`.
  uint64_t post(std::function<void()> task);

  // Any thread but its own may wait.
  void wait(uint64_t task) const;
  void wait_for_all() const;
  bool is_busy() const;

  // Does the tasks that it has, and ends the thread.
  void stop();

 private:
  void serve();

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  uint64_t posted_ = 0;
  uint64_t done_ = 0;
  std::exception_ptr failure_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace ridge
