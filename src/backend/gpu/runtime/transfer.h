#pragma once

// Copies and fills that differ from one time to the next, in a recording that is used again.

#include <memory>
#include <optional>

#include "backend/gpu/runtime/executor.h"

namespace ridge::gpu {

class Transfer {
 public:
  explicit Transfer(Executor& executor);
  ~Transfer();
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  // Waits for the last transfer, and returns an empty recording for the next. Its commands see the results of all
  // earlier work, but must not depend on one another.
  Recording& begin();

  void submit();

  bool has_ended() const { return !running_ || running_->ticket.is_reached(); }

  // The host then sees the results.
  void wait();

  void run() {
    submit();
    wait();
  }

 private:
  Executor& executor_;
  std::unique_ptr<Recording> recording_;
  std::optional<Submission> running_;
};

}  // namespace ridge::gpu
