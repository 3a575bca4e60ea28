#pragma once

// Reads the header of one message in a reply.

#include <optional>

#include "text/reply/call_reader.h"

namespace ridge {

struct MessageHeader {
  enum class Kind { Thought, Preamble, Answer, Call };

  Kind kind = Kind::Answer;
  const DeclaredTool* tool = nullptr;  // of a call
};

// Nothing if no whole header stands at the cursor. A message to a tool that is not among these counts as a thought,
// since no client could act on it.
std::optional<MessageHeader> take_header(Cursor& cursor, const MessageSyntax& syntax, DeclaredTools tools);

}  // namespace ridge
