#include "server/api/content.h"

#include "base/error.h"
#include "server/api/attachments.h"

namespace ridge::server {
namespace {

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

void add_part(const Json& part, ChatMessage& message) {
  const std::string type = part["type"].str();
  if (part["citations"]["enabled"].is_true()) throw InputError("'citations' are not supported; switch them off");
  if (type == "thinking") return add_line(message.thinking, text_of(part["thinking"]));
  if (type == "redacted_thinking") return;
  if (type.ends_with("text") || part["text"].is_text()) return add_content(part["text"], message);
  if (part["refusal"].is_text()) return add_content(part["refusal"], message);

  if (type == "document") add_content(Json::list({part["title"], part["context"]}), message);
  const Json source = part["source"];
  if (source["type"].str() == "text") return add_content(source["data"], message);
  if (source["type"].str() == "content") return add_content(source["content"], message);
  if (const std::string_view medium = medium_of(part); !medium.empty()) {
    return add_line(message.text, message.attachments.emplace_back(attachment_of(medium, part)).mark);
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

std::string text_of(const Json& content) { return with_notes_for_attachments(message_of(Role::User, content)); }

void add_attachments(const ChatMessage& from, ChatMessage& to) {
  to.attachments.insert(to.attachments.end(), from.attachments.begin(), from.attachments.end());
}

}  // namespace ridge::server
