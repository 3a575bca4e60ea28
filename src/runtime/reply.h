#pragma once

// A client's hold on one reply.

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/update.h"

namespace ridge {

class Generation;

// Dropping it cancels the work. It may outlive its model, whose end cancels the reply.
class Reply {
 public:
  // `on_end` is called by the `take` that returns the outcome.
  explicit Reply(std::shared_ptr<Generation> generation, std::function<void(const Outcome&)> on_end = {});
  ~Reply() { cancel(); }
  Reply(const Reply&) = delete;
  Reply& operator=(const Reply&) = delete;

  uint32_t prompt_tokens() const;
  // How far prefill has come, cached tokens included.
  uint32_t prompt_tokens_read() const;

  // All that is new, or nothing after `patience`. An unstreamed reply comes as one update.
  Update take(std::chrono::milliseconds patience);

  // What was written until then still comes, and so does the outcome.
  void cancel();

 private:
  std::shared_ptr<Generation> generation_;
  std::function<void(const Outcome&)> on_end_;
};

}  // namespace ridge
