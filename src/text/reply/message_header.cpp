#include "text/reply/message_header.h"

namespace ridge {
namespace {

constexpr size_t kLongestHeader = 1024;

const DeclaredTool* tool_named(std::string_view recipient, const MessageSyntax& syntax, DeclaredTools tools) {
  if (recipient.starts_with(syntax.tool_prefix)) recipient.remove_prefix(syntax.tool_prefix.size());
  const DeclaredTool* longest = nullptr;
  for (const DeclaredTool& tool : tools) {
    const size_t size = tool.name.size();
    const bool is_named = recipient.starts_with(tool.name) && recipient.find_first_of(" <", size) == size;
    if (is_named && (longest == nullptr || size > longest->name.size())) longest = &tool;
  }
  return longest;
}

// The recipient may come before the channel or after it, and a type of content may follow either.
MessageHeader meaning_of(std::string_view header, const MessageSyntax& syntax, DeclaredTools tools) {
  using Kind = MessageHeader::Kind;
  const auto is = [&](std::string_view usual) {
    return !usual.empty() && header.starts_with(usual.substr(0, usual.size() - kMessageBody.size()));
  };
  if (header == syntax.thought.opening) return {Kind::Thought};
  if (const size_t place = header.find(kRecipient); place != std::string_view::npos) {
    const DeclaredTool* tool = tool_named(header.substr(place + kRecipient.size()), syntax, tools);
    if (tool != nullptr) return {Kind::Call, tool};
    return {is(syntax.answer) ? Kind::Answer : Kind::Thought};
  }
  if (is(syntax.thought.opening)) return {Kind::Thought};
  return {is(syntax.preamble) ? Kind::Preamble : Kind::Answer};
}

}  // namespace

std::optional<MessageHeader> take_header(Cursor& cursor, const MessageSyntax& syntax, DeclaredTools tools) {
  if (!cursor.sees("<|") && !cursor.sees(kRecipient)) return std::nullopt;
  const std::string_view room = cursor.rest().substr(0, kLongestHeader), line = room.substr(0, room.find('\n'));
  const size_t body = line.find(kMessageBody);
  if (body == std::string_view::npos) {
    cursor.is_starved = line.size() == room.size() && room.size() < kLongestHeader;
    return std::nullopt;
  }
  const std::string_view header = line.substr(0, body + kMessageBody.size());
  cursor.position += header.size();
  return meaning_of(header, syntax, tools);
}

}  // namespace ridge
