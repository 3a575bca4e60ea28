#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "engine/batcher.h"

namespace ridge {

struct SchedulerOptions {
  CacheLimits cache;
  uint32_t queue = 0;                // jobs that may wait while the engine has its fill
  std::function<void()> on_failure;  // called on the scheduler's thread, after the open jobs have failed
  Speculation speculation;
};

class Scheduler;

// Counts as a waiting job from before there is one, while its request is read and tokenized. It is good for one job,
// and must not outlive its scheduler.
class QueuePlace {
 public:
  ~QueuePlace();
  QueuePlace(const QueuePlace&) = delete;
  QueuePlace& operator=(const QueuePlace&) = delete;

 private:
  friend class Scheduler;
  explicit QueuePlace(Scheduler& scheduler) : scheduler_(&scheduler) {}

  Scheduler* scheduler_;  // null once a job has taken it
};

// The thread that owns the engine, and the door to it. Any number of threads may call it.
class Scheduler {
 public:
  enum class State { Serving, Closing, Failed };

  Scheduler(Engine& engine, SchedulerOptions options);
  ~Scheduler() { close(std::chrono::seconds(0)); }
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  // Null if the queue is full, or the state is not Serving.
  std::shared_ptr<QueuePlace> reserve();

  // False if it is too late: the device has failed, or the open jobs have been cancelled.
  bool submit(QueuePlace& place, std::shared_ptr<Job> job, Prompt prompt);

  // Gives out no more places, and cancels the jobs that are still open after `patience`. Returns when they have ended
  // and the cache is saved. One thread may call it.
  void close(std::chrono::seconds patience);

  struct Status {
    State state = State::Serving;
    std::string failure;
    WorkCounts counts;
  };
  Status status() const;

 private:
  friend class QueuePlace;

  struct Submitted {
    std::shared_ptr<Job> job;
    Prompt prompt;
    Stopwatch stopwatch;
  };

  void release_place();
  void serve();
  void publish();
  bool exchange(StateTiers::Chores chores);
  void fail(const std::string& failure);

  SchedulerOptions options_;
  size_t most_jobs_;
  Batcher batcher_;  // for the thread alone

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable ended_;
  std::vector<Submitted> submitted_;
  uint32_t reserved_ = 0;
  Status status_;  // without the reserved places
  bool cancels_ = false;
  bool has_ended_ = false;
  std::thread thread_;
};

}  // namespace ridge
