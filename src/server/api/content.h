#pragma once

// The content of messages, as text with attachments.

#include <string>
#include <string_view>

#include "runtime/request.h"

namespace ridge::server {

// Blocks of text stay apart, each on a line of its own.
void add_line(std::string& text, std::string_view more);

// Adds a string, a list of parts or anything else. An image, a sound or a file becomes an attachment.
void add_content(const Json& content, ChatMessage& message);

ChatMessage message_of(Role role, const Json& content);

// For a place that takes no images.
std::string text_of(const Json& content);

// For a message whose text has been added to another's.
void add_attachments(const ChatMessage& from, ChatMessage& to);

}  // namespace ridge::server
