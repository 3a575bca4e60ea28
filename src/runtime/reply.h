#pragma once

// A client's hold on one reply.

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/request.h"
#include "runtime/update.h"

namespace ridge {

class Generation;

// Dropping it cancels the work. It may outlive its model, whose end cancels the reply.
class Reply {
 public:
  // It is called by the `take` that returns the outcome, and may add to it. The message is the whole reply.
  using OnEnd = std::function<void(Outcome&, ChatMessage)>;

  explicit Reply(std::shared_ptr<Generation> generation, OnEnd on_end = {});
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
  void add_to_message(const ReplyEvent& event);

  std::shared_ptr<Generation> generation_;
  OnEnd on_end_;
  ChatMessage message_{Role::Assistant};
  std::string call_name_;  // of a call that is not yet complete
  std::string call_arguments_;
};

}  // namespace ridge
