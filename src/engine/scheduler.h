#pragma once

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

// The thread that owns the engine, and the door to it. Any number of threads may call it.
class Scheduler {
 public:
  enum class State { Serving, Closing, Failed };
  enum class Admission { Accepted, Full, Closed };
  enum class OpenJobs { Finish, Cancel };

  Scheduler(Engine& engine, SchedulerOptions options);
  ~Scheduler() { close(OpenJobs::Cancel); }
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  Admission submit(std::shared_ptr<Job> job, Prompt prompt);

  // Takes no more jobs, and returns when the open ones have ended and the cache is saved. One thread may call it.
  void close(OpenJobs open_jobs);

  struct Status {
    State state = State::Serving;
    std::string failure;
    WorkCounts counts;
  };
  Status status() const;

 private:
  struct Submitted {
    std::shared_ptr<Job> job;
    Prompt prompt;
    Stopwatch stopwatch;
  };

  void serve();
  void publish();
  bool exchange(StateTiers::Chores chores);
  void fail(const std::string& failure);

  SchedulerOptions options_;
  size_t most_jobs_;
  Batcher batcher_;  // for the thread alone

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Submitted> submitted_;
  Status status_;
  bool cancels_ = false;
  std::thread thread_;
};

}  // namespace ridge
