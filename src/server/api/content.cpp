#include "server/api/content.h"

#include <ranges>

#include "base/error.h"

namespace ridge::server {
namespace {

constexpr std::string_view kMedia[] = {"image", "audio", "video", "file", "document"};

std::string notice_of(std::string_view medium) {
  return format_text("[Ridge: the {} was left out, because this model reads only text.]", medium);
}

// The model did not write the notice, so it must neither read it back nor learn to imitate it.
std::string without_notice(std::string text) {
  if (!text.starts_with("[Ridge: ")) return text;
  for (const std::string_view medium : kMedia) {
    const std::string notice = notice_of(medium);
    if (text.starts_with(notice)) return text.erase(0, text.find_first_not_of('\n', notice.size()));
  }
  return text;
}

// Claude Code opens its system text with a line that changes on every request.
std::string without_billing_line(std::string text) {
  if (!text.starts_with("x-anthropic-billing-header:")) return text;
  return text.erase(0, text.find_first_not_of("\r\n", text.find('\n')));
}

void add_text(std::string text, ChatMessage& message) {
  if (message.role == Role::System) text = without_billing_line(std::move(text));
  if (message.role == Role::Assistant) text = without_notice(std::move(text));
  add_line(message.text, text);
}

std::string_view medium_of(const Json& part) {
  const std::string type = part["type"].str();
  for (const std::string_view medium : kMedia) {
    if (type.find(medium) != std::string::npos || !part[medium].is_null() ||
        !part[format_text("{}_url", medium)].is_null()) {
      return medium;
    }
  }
  return type == "container_upload" ? "file" : "";
}

void add_part(const Json& part, ChatMessage& message) {
  const std::string type = part["type"].str();
  if (part["citations"]["enabled"].is_true()) throw InputError("'citations' are not supported; switch them off");
  if (type == "thinking") return add_line(message.thinking, message_of(Role::User, part["thinking"]).text);
  if (type == "redacted_thinking") return;
  if (type.ends_with("text") || part["text"].is_text()) return add_content(part["text"], message);
  if (part["refusal"].is_text()) return add_content(part["refusal"], message);

  if (type == "document") add_content(Json::list({part["title"], part["context"]}), message);
  const Json source = part["source"];
  if (source["type"].str() == "text") return add_content(source["data"], message);
  if (source["type"].str() == "content") return add_content(source["content"], message);
  if (const std::string_view medium = medium_of(part); !medium.empty()) {
    message.unseen = medium;
    return add_line(message.text, format_text("[{} left out: this model reads only text]", medium));
  }

  // Any other kind is shown as JSON, but for content of its own, which may hold pictures.
  const bool has_content = !type.empty() && !part["content"].is_null();
  const Json shown = part.without({"cache_control"});
  add_line(message.text, (has_content ? shown.without({"content"}) : shown).dump());
  if (has_content) add_content(part["content"], message);
}

}  // namespace

void add_line(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty()) text += '\n';
  text += more;
}

void add_content(const Json& content, ChatMessage& message) {
  if (content.is_object()) return add_part(content, message);
  if (content.is_list()) {
    for (const Json& part : content.items()) add_content(part, message);
  } else if (!content.is_null()) {
    add_text(content.is_text() ? content.str() : content.dump(), message);
  }
}

ChatMessage message_of(Role role, const Json& content) {
  ChatMessage message{role};
  add_content(content, message);
  return message;
}

std::string notice_of_unseen(Request& request) {
  const std::vector<ChatMessage>& messages = request.messages;
  const bool continues = request.continues_last && !messages.empty() && messages.back().role == Role::Assistant;
  const bool has_room = request.schema.is_null() && !continues;
  std::string_view medium;
  for (const ChatMessage& message : messages | std::views::reverse | std::views::drop(continues ? 1 : 0)) {
    if (message.role == Role::Assistant) break;
    if (message.unseen.empty()) continue;
    medium = message.unseen;
    // A program that demands one function reads only the call.
    if (message.role == Role::User && (!has_room || request.required_tool)) {
      throw InputError("this model reads only text, so it cannot answer about the {}; send text in its place", medium);
    }
  }
  if (medium.empty()) return "";
  request.log_lines.push_back(format_text("left out the newest {}, because this model reads only text", medium));
  return has_room ? notice_of(medium) + "\n\n" : "";
}

}  // namespace ridge::server
