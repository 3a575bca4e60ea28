#pragma once

// The content of messages as text, and what the user is told of the parts that are not text.

#include <string>
#include <string_view>

#include "runtime/request.h"

namespace ridge::server {

// Blocks of text stay apart, each on a line of its own.
void add_line(std::string& text, std::string_view more);

// Adds a string, a list of parts or anything else. A picture, a sound or a file becomes a note that it was left out.
void add_content(const Json& content, ChatMessage& message);

ChatMessage message_of(Role role, const Json& content);

// The words with which the reply must open if the newest messages held more than text, or else nothing. A refusal
// would end an agent's conversation, since it sends that message again on every turn; so one is thrown only where the
// user's own message is concerned and the reply has no room for a notice.
std::string notice_of_unseen(Request& request);

}  // namespace ridge::server
