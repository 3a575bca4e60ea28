#include "text/chat_request.h"

#include <algorithm>

#include "base/utf8.h"
#include "text/jinja/json.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace ridge {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;

constexpr size_t kMaxRequestBytes = 64 << 20;

Value member(const Value& object, std::string_view name) { return element_of(object, Value::trusted(name)); }

Value with_member(const Value& object, std::string_view name, Value value) {
  Dict entries = object.dict();
  entries.set(Value::trusted(name), std::move(value));
  return entries;
}

// Some templates spell a control token from the role, as in '<|' + role + '|>', so the usual roles are trusted.
Value read_role(const std::string& role) {
  constexpr std::string_view kRoles[] = {"system", "developer", "user",    "assistant",
                                         "tool",   "function",  "ipython", "observation"};
  return std::ranges::count(kRoles, role) != 0 ? MarkedText::trusted(role) : MarkedText::from_user(role);
}

// Many templates take only a string, while clients also send null or a list of parts.
Value read_content(const Value& content) {
  if (!content.is_defined() || content.is_none()) return MarkedText();
  if (!content.is_list()) return content;
  MarkedText text;
  for (const Value& part : content.list()) {
    const Value piece = member(part, "text");
    if (member(part, "type") != Value::trusted("text") || !piece.is_text()) return content;
    if (!text.empty() && !piece.text().empty()) text.append("\n", true);
    text.append(piece.text());
  }
  return text;
}

// Clients send a call's arguments as JSON in a string; templates want the object.
Value read_tool_call(const Value& call) {
  const Value function = member(call, "function"), text = member(function, "arguments");
  if (!text.is_text()) return call;
  try {
    const Value arguments = text.str().empty() ? Dict() : parse_json(text.str(), jinja::Author::User);
    return arguments.is_dict() ? with_member(call, "function", with_member(function, "arguments", arguments)) : call;
  } catch (const jinja::Failure&) {
    return call;  // a model wrote them, so they may be malformed
  }
}

Value read_message(const Value& message, size_t number) {
  const Value role = member(message, "role");
  if (!role.is_text())
    throw InputError("message {} has no role; write it as {{\"role\": ..., \"content\": ...}}", number);
  Dict result;
  for (const auto& [name, value] : message.dict()) {
    // Templates test whether a member such as tool_calls exists, so an empty or null one must be removed.
    const bool is_blank = value.is_none() || (name.str() == "tool_calls" && !value.is_true());
    if (!is_blank || name.str() == "content") result.set(name, value);
  }
  result.set(Value::trusted("role"), read_role(role.str()));
  result.set(Value::trusted("content"), read_content(member(message, "content")));
  if (const Value* given = result.find("tool_calls"); given && given->is_list()) {
    List calls;
    for (const Value& call : given->list()) calls.push_back(read_tool_call(call));
    result.set(Value::trusted("tool_calls"), std::move(calls));
  }
  return result;
}

// What transformers passes to every template.
Dict default_variables() {
  Dict variables;
  variables.set(Value::trusted("tools"), Value::none());
  variables.set(Value::trusted("documents"), Value::none());
  variables.set(Value::trusted("add_generation_prompt"), true);
  return variables;
}

Value parse_request(std::string_view json) {
  if (json.size() > kMaxRequestBytes) {
    throw InputError("the request is larger than {}; shorten it", format_bytes(kMaxRequestBytes));
  }
  if (!unicode::is_utf8(json) || json.find('\0') != std::string_view::npos) {
    throw InputError("the request is not UTF-8 text; save it as UTF-8");
  }
  try {
    return parse_json(json, jinja::Author::User);
  } catch (const jinja::Failure& failure) {
    throw InputError("the request cannot be read as JSON ({}); correct it", jinja::as_one_line(failure.what()));
  }
}

}  // namespace

ChatRequest::ChatRequest(Dict variables) : variables_(std::make_shared<const Dict>(std::move(variables))) {}

ChatRequest ChatRequest::from_json(std::string_view json) { return from_value(parse_request(json)); }

ChatRequest ChatRequest::from_value(const Value& request) {
  const Value given = member(request, "messages"), options = member(request, "chat_template_kwargs");
  if (!given.is_list()) throw InputError("the request has no list of messages; write it as {{\"messages\": [...]}}");
  if (options.is_true() && !options.is_dict()) throw InputError("chat_template_kwargs is not an object; make it one");

  Dict variables = default_variables();
  for (const auto& [name, value] : request.dict()) {
    if (!value.is_none()) variables.set(name, value);
  }
  if (options.is_dict()) {
    for (const auto& [name, value] : options.dict()) variables.set(name, value);
  }
  List messages;
  for (const Value& message : given.list()) messages.push_back(read_message(message, messages.size() + 1));
  variables.set(Value::trusted("messages"), std::move(messages));
  return ChatRequest(std::move(variables));
}

ChatRequest ChatRequest::from_messages(std::span<const PlainMessage> messages) {
  List all;
  for (const PlainMessage& message : messages) {
    Dict entries;
    entries.set(Value::trusted("role"), read_role(message.role));
    entries.set(Value::trusted("content"), MarkedText::from_user(message.content));
    all.emplace_back(std::move(entries));
  }
  Dict variables = default_variables();
  variables.set(Value::trusted("messages"), std::move(all));
  return ChatRequest(std::move(variables));
}

void ChatRequest::set_flag(std::string_view name, bool value) {
  Dict variables = *variables_;
  variables.set(Value::trusted(name), value);
  variables_ = std::make_shared<const Dict>(std::move(variables));
}

}  // namespace ridge
