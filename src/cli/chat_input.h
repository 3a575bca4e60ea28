// Sorts what is typed in a chat into messages and commands.

#pragma once

#include <string>
#include <string_view>

#include "base/line_reader.h"

namespace ridge {

inline constexpr std::string_view kChatHelp =
    R"(Ctrl-C stops a reply; """ opens and closes a message of several lines; /clear starts again; /exit or Ctrl-D leaves.)";
inline constexpr std::string_view kImageHelp = "/image FILE adds an image to your next message.";

struct ChatInput {
  enum class Kind { Message, Image, Clear, Help, Exit, Unknown };
  Kind kind = Kind::Message;
  std::string text;  // the message, never empty; the image's path; or the unknown command
};

// A message is one line, a paste, or the lines between triple quotes. The end of the input is Exit.
ChatInput read_chat_input(LineReader& reader);

}  // namespace ridge
