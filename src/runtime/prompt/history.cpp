#include "runtime/prompt/history.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "runtime/prompt/results.h"

namespace ridge {
namespace {

constexpr std::string_view kMissingAnswer = "[no answer was given]";
constexpr size_t kShortId = 9;
constexpr std::string_view kChannelTag = "<|channel|>";
constexpr std::string_view kHiddenChannelTag = "<|channel\uFDD0|>";  // Unicode keeps that code for a program's own use

std::string result_as_text(const ChatMessage& result) {
  return format_text("<tool_response>\n{}\n</tool_response>", result.text);
}

// System messages that lead are merged. A later one joins the user's or tool's message before it, or else the one
// after it: moving it to the top would change every token that follows.
std::vector<ChatMessage> with_system_placed(std::vector<ChatMessage> messages) {
  std::vector<ChatMessage> placed;
  std::string held;
  for (ChatMessage& message : messages) {
    if (message.role == Role::System) {
      if (message.text.empty()) continue;
      if (placed.empty()) placed.push_back({Role::System});
      add_paragraph(placed.back().role == Role::Assistant ? held : placed.back().text, message.text);
      continue;
    }
    if (!held.empty() && message.role == Role::Assistant) {
      placed.push_back({Role::User, std::exchange(held, {})});
    } else if (!held.empty()) {
      add_paragraph(held, message.text);
      message.text = std::exchange(held, {});
    }
    placed.push_back(std::move(message));
  }
  if (!held.empty()) placed.push_back({Role::User, std::move(held)});
  return placed;
}

// By its place and not by the client's id, which reading ahead cannot know.
void shorten(std::string& id, uint32_t number) {
  if (id.size() == kShortId && std::ranges::all_of(id, [](unsigned char byte) { return std::isalnum(byte) != 0; }))
    return;
  id = numbered_call_id(number);
}

MarkedText replaced(const MarkedText& text, std::string_view old, std::string_view by_user) {
  MarkedText result;
  size_t copied = 0;
  for (size_t start = 0; (start = text.str().find(old, copied)) != std::string::npos; copied = start + old.size()) {
    result.append(text, copied, start);
    result.append(by_user, true);
  }
  result.append(text, copied, text.size());
  return result;
}

}  // namespace

void add_paragraph(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty()) text += "\n\n";
  text += more;
}

std::string how_to_call(CallFormat calls) {
  constexpr std::string_view kLead = "To call one, write:\n";
  if (calls == CallFormat::Llama) return format_text(R"({}{{"name": NAME, "parameters": {{...}}}})", kLead);
  if (calls != CallFormat::Hermes && calls != CallFormat::Xml) return "";
  return format_text("{}{}\n{}\n{}", kLead, kCallOpening,
                     calls == CallFormat::Xml ? "<function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n</function>"
                                              : R"({"name": NAME, "arguments": {...}})",
                     kCallClosing);
}

std::vector<Function> with_defaults_as_text(std::vector<Function> tools) {
  for (Function& tool : tools) {
    std::vector<Json::Member> properties = tool.parameters["properties"].members();
    for (auto& [name, schema] : properties) {
      const bool is_choice = !schema["enum"].is_null() || !schema["oneOf"].is_null();
      const bool has_default = std::ranges::count(schema.members(), "default", &Json::Member::name) != 0;
      if (is_choice && has_default && !schema["default"].is_text())
        schema = schema.with({{"default", schema["default"].dump()}});
    }
    if (!properties.empty()) tool.parameters = tool.parameters.with({{"properties", Json::object(properties)}});
  }
  return tools;
}

Json describe_tool(const Function& tool) {
  const Json function{{"name", tool.name}, {"description", tool.description}, {"parameters", tool.parameters}};
  return {{"type", "function"}, {"function", function}};
}

std::vector<ChatMessage> repair_history(std::vector<ChatMessage> messages) {
  std::vector<ChatMessage> history = with_results_matched(with_system_placed(std::move(messages)));
  const auto first = history.begin() + (!history.empty() && history[0].role == Role::System ? 1 : 0);
  if (first == history.end() || first->role != Role::User) history.insert(first, {Role::User});
  return history;
}

std::vector<ChatMessage> with_one_call_a_turn(std::vector<ChatMessage> repaired) {
  std::vector<ChatMessage> history;
  for (auto next = repaired.begin(); next != repaired.end();) {
    std::vector<Call> calls = std::exchange(next->calls, {});
    history.push_back(std::move(*next++));
    for (size_t i = 0; i < calls.size(); ++i) {
      if (i > 0) history.push_back({Role::Assistant});
      history.back().calls.push_back(std::move(calls[i]));
      if (next != repaired.end()) history.push_back(std::move(*next++));
    }
  }
  return history;
}

std::vector<ChatMessage> with_llama_calls_joined(std::vector<ChatMessage> repaired) {
  for (ChatMessage& message : repaired) {
    if (message.calls.size() < 2 || !message.text.empty()) continue;
    for (const Call& call : std::exchange(message.calls, {})) {
      message.text += format_text(R"({}{{"name": {}, "parameters": {}}})", message.text.empty() ? "" : "; ",
                                  Json(call.name).dump(), call.arguments.dump());
    }
  }
  return repaired;
}

std::vector<ChatMessage> with_neighbours_merged(std::vector<ChatMessage> repaired) {
  std::vector<ChatMessage> history;
  for (ChatMessage& message : repaired) {
    if (history.empty() || history.back().role != message.role || message.role == Role::Tool) {
      history.push_back(std::move(message));
      continue;
    }
    add_paragraph(history.back().text, message.text);
    add_paragraph(history.back().thinking, message.thinking);
    history.back().calls = std::move(message.calls);  // a message with calls is followed by results
  }
  return history;
}

std::vector<ChatMessage> with_results_answered(std::vector<ChatMessage> repaired) {
  std::vector<ChatMessage> history;
  for (ChatMessage& message : repaired) {
    if (message.role == Role::User && !history.empty() && history.back().role == Role::Tool) {
      history.push_back({Role::Assistant, std::string(kMissingAnswer)});
    }
    history.push_back(std::move(message));
  }
  return history;
}

std::vector<ChatMessage> with_answers_filled(std::vector<ChatMessage> repaired) {
  for (ChatMessage& message : repaired) {
    if (message.role == Role::Assistant && message.text.empty() && message.calls.empty()) message.text = kMissingAnswer;
  }
  return repaired;
}

std::vector<ChatMessage> with_preambles_as_thoughts(std::vector<ChatMessage> repaired) {
  for (ChatMessage& message : repaired) {
    if (!message.calls.empty()) add_paragraph(message.thinking, std::exchange(message.text, {}));
  }
  return repaired;
}

std::vector<ChatMessage> with_channel_tags_hidden(std::vector<ChatMessage> repaired) {
  for (ChatMessage& message : repaired) {
    if (message.role != Role::Assistant) continue;
    for (std::string* text : {&message.text, &message.thinking})
      *text = replaced(MarkedText::from_user(std::move(*text)), kChannelTag, kHiddenChannelTag).str();
  }
  return repaired;
}

MarkedText with_channel_tags_shown(const MarkedText& rendered) {
  return replaced(rendered, kHiddenChannelTag, kChannelTag);
}

std::vector<ChatMessage> with_short_ids(std::vector<ChatMessage> repaired) {
  uint32_t calls = 0, results = 0;
  for (ChatMessage& message : repaired) {
    if (message.role == Role::Tool) shorten(message.call_id, ++results);
    for (Call& call : message.calls) shorten(call.id, ++calls);
  }
  return repaired;
}

std::vector<ChatMessage> with_system_as_user(std::vector<ChatMessage> repaired, bool in_last) {
  if (repaired[0].role != Role::System) return repaired;
  ChatMessage& user =
      in_last ? *std::ranges::find(repaired.rbegin(), repaired.rend(), Role::User, &ChatMessage::role) : repaired[1];
  add_paragraph(repaired[0].text, user.text);
  user.text = std::move(repaired[0].text);
  repaired.erase(repaired.begin());
  return repaired;
}

std::vector<ChatMessage> with_tools_declared(std::vector<ChatMessage> repaired, const std::vector<Function>& tools,
                                             CallFormat calls) {
  if (tools.empty()) return repaired;
  std::string text = "You can call these functions:\n<tools>\n";
  for (const Function& tool : tools) text += describe_tool(tool).dump() + "\n";
  if (repaired[0].role != Role::System) repaired.insert(repaired.begin(), {Role::System});
  add_paragraph(repaired[0].text, text + "</tools>\n" + how_to_call(calls));
  return repaired;
}

std::vector<ChatMessage> with_tools_as_text(std::vector<ChatMessage> repaired, const std::vector<Function>& tools) {
  repaired = with_tools_declared(std::move(repaired), tools, CallFormat::Hermes);
  std::vector<ChatMessage> history;
  bool follows_result = false;
  for (ChatMessage& message : repaired) {
    for (const Call& call : std::exchange(message.calls, {})) {
      message.text += format_text("{}{}\n{{\"name\": {}, \"arguments\": {}}}\n{}", message.text.empty() ? "" : "\n",
                                  kCallOpening, Json(call.name).dump(), call.arguments.dump(), kCallClosing);
    }
    const bool is_result = message.role == Role::Tool;
    if (is_result && follows_result) {
      history.back().text += "\n" + result_as_text(message);
    } else {
      history.push_back(is_result ? ChatMessage{Role::User, result_as_text(message)} : std::move(message));
    }
    follows_result = is_result;
  }
  return history;
}

std::vector<ChatMessage> in_strict_turns(std::vector<ChatMessage> repaired) {
  std::vector<ChatMessage> history;
  for (ChatMessage& message : repaired) {
    const Role role = message.role == Role::Assistant ? Role::Assistant : Role::User;
    // The label keeps a template from taking a user's first words for a tool's result.
    if (history.empty()) message.text.insert(0, message.text.starts_with("<tool_response>") ? "Text:\n" : "");
    if (history.empty() || history.back().role != role) history.push_back({role});
    add_paragraph(history.back().text, message.text);
  }
  return history;
}

}  // namespace ridge
