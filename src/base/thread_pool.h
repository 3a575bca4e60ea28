// Parallel loops.

#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

namespace ridge {

// Runs loops on a fixed set of threads, including the caller's. Each thread starts on its own range of indices, so that
// it reads memory in order, and then steals from the others. A loop waits only for its tasks, not for idle workers to
// wake. Workers spin briefly before they sleep, because decode starts a hundred loops per token.
class ThreadPool {
 public:
  using Task = std::function<void(size_t index, unsigned thread)>;

  // 0 threads means one for each physical core that this process may use.
  explicit ThreadPool(unsigned threads = 0);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  unsigned size() const { return stretches_.size(); }

  // Calls task(0..count-1) and returns when all are done. Tasks must not throw; count is below 2^31; one loop at a
  // time.
  void for_each(size_t count, const Task& task);

 private:
  // The next index in the low half and the end in the high one, so that one addition claims a task or finds none.
  struct alignas(64) Stretch {
    std::atomic<uint64_t> bounds{0};
  };

  void serve(unsigned thread);
  void drain(unsigned thread);
  void stop();

  std::vector<Stretch> stretches_;
  std::vector<std::thread> workers_;
  alignas(64) std::atomic<uint32_t> generation_{0};
  std::atomic<bool> stopping_{false};
  const Task* task_ = nullptr;  // may be read only by a thread that has claimed an index
  alignas(64) std::atomic<uint32_t> unfinished_{0};
};

}  // namespace ridge
