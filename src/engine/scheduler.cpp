#include "engine/scheduler.h"

#include <chrono>
#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"
#include "graph/pipeline.h"

namespace ridge {
namespace {

using Chores = StateTiers::Chores;

// Of a busy engine's time, so that a server that is never idle still saves its state.
constexpr double kChoresShare = 0.02;
constexpr std::chrono::milliseconds kPauseWhileBlocked(5);

}  // namespace

QueuePlace::~QueuePlace() {
  if (!link_) return;
  const std::lock_guard lock(link_->mutex);
  if (link_->scheduler != nullptr) link_->scheduler->release_place();
}

Scheduler::Scheduler(Engine& engine, SchedulerOptions options)
    : options_(std::move(options)),
      program_(engine.store().program),
      most_jobs_(size_t{engine.capacity().spans} + options_.queue),
      batcher_(
          engine, options_.cache, [this] { publish(); }, options_.speculation, kTurnSeconds, options_.paces_prefill,
          options_.traffic),
      status_{.counts = batcher_.counts()},
      thread_(FileGroup::start_thread([this] { serve(); })) {
  link_->scheduler = this;
}

Scheduler::~Scheduler() {
  close(std::chrono::seconds(0));
  const std::lock_guard lock(link_->mutex);
  link_->scheduler = nullptr;
}

std::shared_ptr<QueuePlace> Scheduler::reserve() {
  {
    const std::lock_guard lock(mutex_);
    const size_t jobs = size_t{status_.counts.running} + status_.counts.waiting + reserved_;
    if (status_.state != State::Serving || jobs >= most_jobs_) return nullptr;
    ++reserved_;
  }
  return std::shared_ptr<QueuePlace>(new QueuePlace(link_));
}

void Scheduler::release_place() {
  const std::lock_guard lock(mutex_);
  --reserved_;
  wake_.notify_one();
}

bool Scheduler::submit(QueuePlace& place, std::shared_ptr<Job> job, Prompt prompt) {
  const std::lock_guard lock(mutex_);
  if (status_.state == State::Failed || cancels_) return false;
  submitted_.push_back({std::move(job), std::move(prompt)});
  place.link_.reset();
  --reserved_;
  ++status_.counts.waiting;
  wake_.notify_one();
  return true;
}

void Scheduler::expect(Prompt prompt) {
  const std::lock_guard lock(mutex_);
  if (status_.state != State::Serving) return;
  expected_.push_back(std::move(prompt));
  wake_.notify_one();
}

void Scheduler::close(std::chrono::seconds patience) {
  if (!thread_.joinable()) return;
  {
    std::unique_lock lock(mutex_);
    if (status_.state == State::Serving) status_.state = State::Closing;
    wake_.notify_one();
    done_.wait_for(lock, patience, [this] { return has_ended_; });
    cancels_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

std::optional<uint64_t> Scheduler::limit_memory(uint64_t bytes, uint32_t later_stages) {
  std::unique_lock lock(mutex_);
  new_memory_limit_ = bytes;
  stages_after_limited_ = later_stages;
  wake_.notify_one();
  done_.wait(lock, [this] { return !new_memory_limit_ || has_ended_; });
  return std::exchange(memory_taken_, {});
}

void Scheduler::apply_memory_limit() {
  std::unique_lock lock(mutex_);
  if (!new_memory_limit_) return;
  const uint64_t limit = *new_memory_limit_;
  const uint32_t later = stages_after_limited_;
  lock.unlock();
  const std::optional<uint64_t> taken = options_.limit_memory && later == 0
                                            ? options_.limit_memory(limit)
                                            : stage_from_last(program_, later).limit_memory(limit);
  lock.lock();
  memory_taken_ = taken;
  new_memory_limit_.reset();
  done_.notify_all();
}

Scheduler::Status Scheduler::status() const {
  const std::lock_guard lock(mutex_);
  Status status = status_;
  status.counts.waiting += reserved_;
  return status;
}

void Scheduler::serve() {
  try {
    double allowance = 0;
    for (Chores chores = Chores::Done; exchange(chores);) {
      apply_memory_limit();
      if (batcher_.idle()) {
        chores = batcher_.use_spare_time();
        continue;
      }
      Stopwatch stopwatch;
      batcher_.step();
      allowance = std::min(allowance, 0.0) + stopwatch.lap() * kChoresShare;
      if (allowance > 0) batcher_.cache().tidy();
      allowance -= stopwatch.lap();
      chores = Chores::More;
      if (batcher_.idle() && options_.on_idle) {
        publish();
        options_.on_idle();
      }
    }
  } catch (const std::exception& error) {
    fail(message_of(error));
  }
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  done_.notify_all();
}

void Scheduler::publish() {
  const std::lock_guard lock(mutex_);
  status_.counts = batcher_.counts();
  status_.counts.waiting += submitted_.size();
}

// Sleeps while there is nothing to do, and takes the new jobs. False once it is time to end.
bool Scheduler::exchange(Chores chores) {
  publish();
  std::unique_lock lock(mutex_);
  if (batcher_.idle() && chores == Chores::Blocked) {
    wake_.wait_for(lock, kPauseWhileBlocked, [this] { return !submitted_.empty(); });
  } else if (batcher_.idle() && chores == Chores::Done) {
    const auto is_over = [this] { return cancels_ || (status_.state != State::Serving && reserved_ == 0); };
    wake_.wait(lock, [&] { return !submitted_.empty() || !expected_.empty() || new_memory_limit_ || is_over(); });
    if (submitted_.empty() && is_over()) return false;
  }
  for (Prompt& prompt : std::exchange(expected_, {})) batcher_.ahead().expect(std::move(prompt));
  if (status_.state != State::Serving) batcher_.ahead().stop();
  for (Submitted& one : submitted_) batcher_.add(std::move(one.job), std::move(one.prompt), one.stopwatch);
  submitted_.clear();
  if (cancels_) batcher_.cancel_all();
  return true;
}

void Scheduler::fail(const Message& failure) {
  {
    const std::lock_guard lock(mutex_);
    status_ = {State::Failed, failure};
    for (Submitted& one : submitted_) batcher_.add(std::move(one.job), std::move(one.prompt));
    submitted_.clear();
  }
  batcher_.abandon(failure);
  if (options_.on_failure) options_.on_failure();
}

}  // namespace ridge
