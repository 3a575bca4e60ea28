#include "runtime/prompt/outline.h"

#include <algorithm>
#include <set>
#include <span>

#include "base/text_format.h"
#include "runtime/prompt/attachment_marks.h"
#include "text/reply/call_syntax.h"

namespace ridge {
namespace {

using MessagePart = Outline::MessagePart;
using ToolPart = Outline::ToolPart;
using Parts = std::span<const MessagePart>;

constexpr std::string_view kRoleNames[] = {"a system message", "the user's", "the assistant's", "a tool's result"};

Digest without_spaces(Digest digest, std::string text) {
  std::erase_if(text, [](char byte) { return kWhiteSpace.find(byte) != std::string_view::npos; });
  return digest.then(text);
}

// Clients parse a call's arguments and write them anew.
Digest with_value(Digest digest, const Json& value) {
  if (value.is_number()) return digest.then(format_text("{}", value.number()));
  if (!value.is_list() && !value.is_object()) return digest.then(value.dump());
  for (const Json& item : value.items()) digest = with_value(digest, item);
  std::vector<Json::Member> members = value.members();
  std::ranges::sort(members, {}, &Json::Member::name);
  for (const auto& [name, member] : members) digest = with_value(digest.then(name), member);
  return digest;
}

Digest images_in(std::string_view text) {
  const std::vector<std::string_view> pieces = split_at_marks(text);
  Digest digest;
  for (size_t i = 1; i < pieces.size(); i += 2) digest = digest.then(pieces[i]);
  return digest;
}

MessagePart part_of(const ChatMessage& message) {
  Digest exact = Digest().then(message.text);
  for (const Call& call : message.calls) exact = exact.then(call.arguments.dump());
  const Digest thinking = without_spaces({}, message.thinking);
  return {message.role, gist_of(message), exact,
          thinking == without_spaces({}, "") ? std::nullopt : std::optional(thinking), images_in(message.text)};
}

bool is_assistants(const MessagePart& part) { return part.role == Role::Assistant; }
bool has_same_gist(const MessagePart& one, const MessagePart& other) { return one.gist == other.gist; }

size_t shared_start(Parts one, Parts other) {
  return std::ranges::mismatch(one, other, has_same_gist).in1 - one.begin();
}

// The size of `parts` if there is none.
size_t index_of(Parts parts, const MessagePart& wanted, size_t from) {
  return std::ranges::find(parts.subspan(from), wanted.gist, &MessagePart::gist) - parts.begin();
}

size_t after_last_reply(Parts parts) {
  return parts.rend() - std::find_if(parts.rbegin(), parts.rend(), is_assistants);
}

std::string name_of(const Outline& outline, size_t index) {
  return format_text("message {} ({})", outline.system_messages + index + 1,
                     kRoleNames[static_cast<size_t>(outline.messages[index].role)]);
}

std::optional<std::string> changed_tool(std::span<const ToolPart> old, std::span<const ToolPart> now) {
  const auto [before, after] = std::ranges::mismatch(old, now);
  if (before == old.end() && after == now.end()) return std::nullopt;
  const size_t number = before - old.begin() + 1;
  if (before != old.end() && after != now.end() && before->name == after->name) {
    return format_text("the {} of tool {} changed",
                       before->description == after->description ? "parameters" : "description", number);
  }
  const bool is_added = after != now.end() && std::ranges::count(old, after->name, &ToolPart::name) == 0;
  const bool is_removed = before != old.end() && std::ranges::count(now, before->name, &ToolPart::name) == 0;
  if (!is_added && !is_removed) return format_text("the order of the tools changed at tool {}", number);
  return format_text("tool {} was {}", number, is_added && is_removed ? "replaced" : is_added ? "added" : "removed");
}

std::optional<std::string> changed_message(const Outline& earlier, const Outline& later) {
  const Parts old = earlier.messages, now = Parts(later.messages).first(known_messages(earlier, later));
  const size_t first = shared_start(old, now);
  for (size_t i = 0; i < first; ++i) {
    if (old[i].exact && old[i].exact != now[i].exact) return name_of(later, i) + " was edited";
  }
  if (first == old.size() || first == now.size()) return std::nullopt;
  if (const size_t next = index_of(old, now[first], first); next < old.size()) {
    if (next == first + 1) return name_of(earlier, first) + " was dropped";
    return format_text("messages {} to {} were dropped", earlier.system_messages + first + 1,
                       earlier.system_messages + next);
  }
  if (index_of(now, old[first], first) < now.size()) return name_of(later, first) + " was inserted";
  if (old[first].role != now[first].role || old[first].images == now[first].images)
    return name_of(later, first) + " was edited";
  return format_text("the images of {} {}", name_of(later, first),
                     now[first].images == Digest() ? "were removed" : "changed");
}

}  // namespace

Digest gist_of(const ChatMessage& message) {
  Digest gist = without_spaces(Digest().then(kRoleNames[static_cast<size_t>(message.role)]), message.text);
  for (const Call& call : message.calls) gist = with_value(gist.then(call.name), call.arguments);
  return gist;
}

Outline::Outline(const Request& request) {
  for (const Function& tool : request.listed_tools) {
    tools.push_back({Digest().then(tool.name), Digest().then(tool.description), Digest().then(tool.parameters.dump())});
  }
  for (const ChatMessage& message : request.messages) {
    if (message.role == Role::System && messages.empty()) {
      if (!message.text.empty()) system = system.then(message.text);
      ++system_messages;
    } else {
      messages.push_back(part_of(message));
    }
  }
  const Json given = Json::object().with(request.template_variables);
  variables = with_value({}, given.without({"enable_thinking", "reasoning_effort"}));
  const Json thinks{{"asked", request.thinking ? *request.thinking : Json()},
                    {"effort", request.effort ? kEffortNames[static_cast<size_t>(*request.effort)] : Json()},
                    {"own_effort", given["reasoning_effort"]},
                    {"has_budget", request.thinking_budget > 0}};
  thinking_settings = with_value({}, thinks);
}

void Outline::add_reply(const ChatMessage& reply) { messages.emplace_back(part_of(reply)).exact.reset(); }

size_t kinship(const Outline& earlier, const Outline& later) {
  const Parts old = earlier.messages, now = later.messages;
  const size_t history = after_last_reply(now), start = shared_start(old, now);
  // Many conversations open alike, so a first turn is kin only to the same turn.
  if (history == 0) return start == now.size() && start + 1 >= old.size() ? start : 0;

  std::set<Digest> known;
  for (const MessagePart& part : old) known.insert(part.gist);
  size_t shared = 0;
  // The reply may have been edited, or have come from elsewhere.
  bool shares_reply = start + 1 >= old.size() && start < history && is_assistants(now[start]);
  for (const MessagePart& part : now) {
    shared += known.contains(part.gist);
    shares_reply |= known.contains(part.gist) && is_assistants(part);
  }
  return shares_reply && 2 * shared >= std::min(history, old.size()) ? shared : 0;
}

bool continues(const Outline& earlier, const Outline& later) {
  return shared_start(earlier.messages, later.messages) == earlier.messages.size();
}

// What follows the assistant's last message is new, unless it followed the same message before.
size_t known_messages(const Outline& earlier, const Outline& later) {
  const Parts old = earlier.messages, now = later.messages;
  const size_t history = after_last_reply(now), start = shared_start(old, now);
  if (start >= history || start == old.size()) return start;
  const auto same = std::ranges::find(old.rbegin(), old.rend(), now[history - 1].gist, &MessagePart::gist);
  return history + (same == old.rend() ? 0 : shared_start(old.last(same - old.rbegin()), now.subspan(history)));
}

std::optional<std::string> changed_content(const Outline& earlier, const Outline& later) {
  if (std::optional<std::string> change = changed_tool(earlier.tools, later.tools)) return change;
  if (earlier.system != later.system) return "the system prompt changed";
  return changed_message(earlier, later);
}

std::string changed_thinking(const Outline& earlier, const Outline& later, bool kept_tags) {
  const Parts old = earlier.messages, now = later.messages;
  // Templates drop a thought only once the user has spoken after it.
  const auto is_users = [](const MessagePart& part) { return part.role == Role::User; };
  const size_t after_user = now.rend() - std::find_if(now.rbegin(), now.rend(), is_users);
  for (size_t i = kept_tags ? 0 : after_user, end = shared_start(old, now); i < end; ++i) {
    if (old[i].thinking == now[i].thinking) continue;
    return format_text("the thinking of message {} {}", later.system_messages + i + 1,
                       now[i].thinking ? "changed" : "was not sent back");
  }
  return "the template dropped earlier thinking";
}

}  // namespace ridge
