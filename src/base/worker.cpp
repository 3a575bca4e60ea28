#include "base/worker.h"

#include <utility>

#include "base/mapped_file.h"

namespace ridge {

Worker::Worker() : thread_(FileGroup::start_thread([this] { serve(); })) {}

Worker::~Worker() { stop(); }

uint64_t Worker::post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  changed_.notify_all();
  return ++posted_;
}

void Worker::wait(uint64_t task) const {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return done_ >= task || failure_; });
  if (failure_) std::rethrow_exception(failure_);
}

void Worker::wait_for_all() const {
  std::unique_lock lock(mutex_);
  const uint64_t last = posted_;
  lock.unlock();
  wait(last);
}

bool Worker::is_busy() const {
  const std::lock_guard lock(mutex_);
  return done_ < posted_ && !failure_;
}

void Worker::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
    changed_.notify_all();
  }
  if (thread_.joinable()) thread_.join();
}

void Worker::serve() try {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return is_stopping_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    lock.lock();
    ++done_;
    changed_.notify_all();
  }
} catch (...) {
  const std::lock_guard lock(mutex_);
  failure_ = std::current_exception();
  changed_.notify_all();
}

}  // namespace ridge
