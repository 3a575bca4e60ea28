#include "backend/gpu/runtime/transfer.h"

namespace ridge::gpu {

Transfer::Transfer(Executor& executor) : executor_(executor), recording_(executor.device().queue().record()) {}

Transfer::~Transfer() {
  if (running_) executor_.device().queue().drain();
}

Recording& Transfer::begin() {
  wait();
  recording_->restart();
  recording_->publish(Consumer::AnyWork);
  return *recording_;
}

void Transfer::submit() {
  recording_->publish(Consumer::Host);
  recording_->finish();
  running_ = executor_.submit(*recording_, Work::Copies);
}

void Transfer::wait() {
  if (running_) executor_.wait(*running_);
  running_.reset();
}

}  // namespace ridge::gpu
