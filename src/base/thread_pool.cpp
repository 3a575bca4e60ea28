#include "base/thread_pool.h"

#include <chrono>
#include <system_error>

#include "base/error.h"
#include "base/resources.h"

namespace ridge {
namespace {

// Spins, then sleeps. The yields let a thread that holds a task run when there are more threads than cores.
uint32_t wait_for_change(const std::atomic<uint32_t>& value, uint32_t old) {
  constexpr int kSpinsBetweenYields = 1024;
  constexpr std::chrono::milliseconds kPatience{2};
  const auto start = std::chrono::steady_clock::now();
  do {
    for (int spin = 0; spin < kSpinsBetweenYields; ++spin) {
      if (const uint32_t now = value.load(std::memory_order_acquire); now != old) return now;
      __builtin_ia32_pause();
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() - start < kPatience);
  value.wait(old);
  return value.load();
}

uint32_t next_index(uint64_t bounds) { return static_cast<uint32_t>(bounds); }
bool has_task(uint64_t bounds) { return next_index(bounds) < bounds >> 32; }

}  // namespace

ThreadPool::ThreadPool(unsigned threads) : stretches_(threads == 0 ? usable_cores() : threads) {
  try {
    for (unsigned thread = 1; thread < size(); ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error&) {
    stop();
    throw InputError("the system refused to start {} threads; ask for fewer", size());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::for_each(size_t count, const Task& task) {
  if (count <= 1 || size() == 1) {
    for (size_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  task_ = &task;
  unfinished_.store(count, std::memory_order_relaxed);
  for (uint64_t thread = 0; thread < size(); ++thread) {
    // Rounding up gives the first task to the calling thread, which is sure to be awake.
    const uint64_t first = (count * thread + size() - 1) / size();
    const uint64_t end = (count * (thread + 1) + size() - 1) / size();
    stretches_[thread].bounds.store(end << 32 | first, std::memory_order_release);
  }
  ++generation_;
  generation_.notify_all();
  drain(0);
  for (uint32_t left = unfinished_; left != 0;) left = wait_for_change(unfinished_, left);
}

void ThreadPool::serve(unsigned thread) {
  for (uint32_t seen = wait_for_change(generation_, 0); !stopping_; seen = wait_for_change(generation_, seen)) {
    drain(thread);
  }
}

void ThreadPool::drain(unsigned thread) {
  for (unsigned i = 0; i < size(); ++i) {
    std::atomic<uint64_t>& bounds = stretches_[(thread + i) % size()].bounds;
    uint32_t done = 0;
    while (has_task(bounds.load(std::memory_order_relaxed))) {
      const uint64_t claimed = bounds.fetch_add(1, std::memory_order_acquire);
      if (!has_task(claimed)) break;
      (*task_)(next_index(claimed), thread);
      ++done;
    }
    if (done != 0 && unfinished_.fetch_sub(done) == done) unfinished_.notify_one();
  }
}

void ThreadPool::stop() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

}  // namespace ridge
