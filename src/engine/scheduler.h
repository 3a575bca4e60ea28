#pragma once

// Runs the batcher on a thread of its own, and takes jobs from other threads.

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "engine/batcher.h"

namespace ridge {

struct SchedulerOptions {
  CacheLimits cache;
  uint32_t queue = 0;                // jobs that may wait while the engine has its fill
  std::function<void()> on_failure;  // called on the scheduler's thread, after the open jobs have failed
  std::function<void()> on_idle;     // likewise, once the status shows that no job is left
  Speculation speculation;
  bool paces_prefill = true;  // keeps its batches short, so that other jobs are not held up
  std::shared_ptr<Traffic> traffic = std::make_shared<Traffic>();
  // Takes the place of the last stage's limit_memory, where the limit also covers a vision tower.
  std::function<std::optional<uint64_t>(uint64_t)> limit_memory;
};

class Scheduler;

// Lets a place in the queue outlive its scheduler.
struct SchedulerLink {
  std::mutex mutex;
  Scheduler* scheduler = nullptr;
};

// Counts as a waiting job from before there is one, while its request is read and tokenized. It is good for one job.
class QueuePlace {
 public:
  ~QueuePlace();
  QueuePlace(const QueuePlace&) = delete;
  QueuePlace& operator=(const QueuePlace&) = delete;

 private:
  friend class Scheduler;
  explicit QueuePlace(std::shared_ptr<SchedulerLink> link) : link_(std::move(link)) {}

  std::shared_ptr<SchedulerLink> link_;  // null once a job has taken it
};

// Its thread alone uses the engine. Any number of threads may call it.
class Scheduler {
 public:
  enum class State { Serving, Closing, Failed };

  Scheduler(Engine& engine, SchedulerOptions options);
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  // Null if the queue is full, or the state is not Serving.
  std::shared_ptr<QueuePlace> reserve();

  // False if it is too late: the device has failed, or the open jobs have been cancelled.
  bool submit(QueuePlace& place, std::shared_ptr<Job> job, Prompt prompt);

  // As ReadAhead::expect. It is no job: it takes no place, and `close` does not wait for it.
  void expect(Prompt prompt);

  // Gives out no more places, and cancels the jobs that are still open after `patience`. Returns when they have ended
  // and the cache is saved. One thread may call it.
  void close(std::chrono::seconds patience);

  // After `close`, unless the device has failed.
  ParkedCache park() { return batcher_.cache().park(); }

  // As Program::limit_memory, after the current step, for the stage that so many others follow. Nothing if the
  // scheduler has ended. One thread may call it.
  std::optional<uint64_t> limit_memory(uint64_t bytes, uint32_t later_stages = 0);

  struct Status {
    State state = State::Serving;
    Message failure;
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
  void apply_memory_limit();
  bool exchange(StateTiers::Chores chores);
  void fail(const Message& failure);

  SchedulerOptions options_;
  Program& program_;
  size_t most_jobs_;
  std::shared_ptr<SchedulerLink> link_ = std::make_shared<SchedulerLink>();
  Batcher batcher_;  // for the thread alone

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable done_;  // with a memory limit, or with everything
  std::vector<Submitted> submitted_;
  std::vector<Prompt> expected_;
  uint32_t reserved_ = 0;
  Status status_;  // without the reserved places
  std::optional<uint64_t> new_memory_limit_;
  uint32_t stages_after_limited_ = 0;
  std::optional<uint64_t> memory_taken_;
  bool cancels_ = false;
  bool has_ended_ = false;
  std::thread thread_;
};

}  // namespace ridge
