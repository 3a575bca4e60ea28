// Shows one reply in the terminal as it is written.

#pragma once

#include <span>
#include <string>

#include "runtime/reply.h"
#include "runtime/request.h"

namespace ridge {

struct Answer {
  ChatMessage message{Role::Assistant};  // as a client of the server would send it back
  Outcome outcome;

  bool was_stopped() const { return outcome.reason == Outcome::Reason::Cancelled; }
};

// Streams the reply to standard output until it ends or Ctrl-C is pressed, or prints it whole as JSON. Its request must
// be streamed and want the verbatim text. Throws if the reply fails.
Answer show_reply(Reply& reply, std::span<const std::string> stop, bool as_json);

}  // namespace ridge
