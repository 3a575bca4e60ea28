#include "runtime/prompt/template_habits.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "runtime/prompt/history.h"

namespace ridge {
namespace {

// Digits come through whatever a template does to the case of letters.
constexpr const char* kSystem = "730101";
constexpr const char* kQuestion = "730202";
constexpr const char* kAnswer = "730303";
constexpr const char* kLaterQuestion = "730404";
constexpr const char* kResult = "730505";
constexpr const char* kSecondArgument = "730606";
constexpr const char* kUncalledTool = "f730707";

Json describe_message(const ChatMessage& message, const Json& content) {
  constexpr std::string_view kRoles[] = {"system", "user", "assistant", "tool"};
  std::vector<Json> calls;
  calls.reserve(message.calls.size());
  for (const Call& call : message.calls) {
    calls.push_back(
        {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}});
  }
  const bool is_result = message.role == Role::Tool;
  return {{"role", kRoles[static_cast<size_t>(message.role)]},
          {"content", content},
          {"reasoning_content", message.thinking.empty() ? Json() : message.thinking},
          {"tool_calls", calls.empty() ? Json() : calls},
          {"tool_call_id", is_result ? message.call_id : Json()},
          {"name", is_result ? message.tool : Json()}};
}

// Empty if the template throws.
std::string rendering(const ChatTemplate& chat_template, const std::vector<ChatMessage>& history,
                      const Json& variables) {
  try {
    return render_history(chat_template, history, variables).str();
  } catch (const InputError&) {
    return "";
  }
}

bool holds(const std::string& text, std::initializer_list<const char*> marks) {
  return std::ranges::all_of(marks, [&](const char* mark) { return text.find(mark) != std::string::npos; });
}

// Empty unless the text holds both marks, in this order.
std::string between(const std::string& text, std::string_view first, std::string_view second) {
  const size_t start = text.find(first), end = text.find(second, start);
  return end == std::string::npos ? "" : text.substr(start + first.size(), end - start - first.size());
}

// Gemma 4's takes the assistant's next message for more of the same turn, even where it has ended that turn.
void observe_lost_heading(const ChatTemplate& chat_template, const std::string& talk, TemplateHabits& habits) {
  const std::string& ending = habits.turn_ending;
  const std::string twice =
      rendering(chat_template, {{Role::User, kQuestion}, {Role::Assistant, kAnswer}, {Role::Assistant, kResult}}, {});
  const std::string own = between(talk, kQuestion, kAnswer), users = between(talk, kAnswer, kLaterQuestion);
  const auto shared = static_cast<size_t>(std::ranges::mismatch(own, users).in1 - own.begin());
  if (ending.empty() || between(twice, kAnswer, kResult) != ending || !own.starts_with(ending)) return;
  if (shared <= ending.size()) return;
  habits.any_heading = own.substr(ending.size(), shared - ending.size());
  habits.lost_heading = own.substr(ending.size());
}

void observe_turns(const ChatTemplate& chat_template, TemplateHabits& habits) {
  const auto render = [&](const std::vector<ChatMessage>& history) { return rendering(chat_template, history, {}); };
  const ChatMessage question{Role::User, kQuestion}, answer{Role::Assistant, kAnswer},
      later{Role::User, kLaterQuestion};
  const std::string instructed = render({{Role::System, kSystem}, question}), talk = render({question, answer, later});
  habits.drops_system = !holds(instructed, {kSystem, kQuestion});
  habits.drops_turns = !talk.empty() && !holds(talk, {kQuestion, kAnswer, kLaterQuestion});
  habits.needs_alternation = !holds(render({question, later}), {kQuestion, kLaterQuestion});
  habits.needs_answer_text = render({question, {Role::Assistant}, later}).empty();

  const std::string answered = rendering(chat_template, {question, answer}, {{"add_generation_prompt", false}});
  if (const size_t place = answered.rfind(kAnswer); place != std::string::npos) {
    habits.turn_ending = answered.substr(place + std::string_view(kAnswer).size());
  }
  observe_lost_heading(chat_template, talk, habits);
}

void observe_calls(const ChatTemplate& chat_template, TemplateHabits& habits) {
  const Json schema{{"type", "object"},
                    {"properties", {{"depth", {{"type", "string"}, {"description", "Depth."}}}}},
                    {"required", Json::list({"depth"})}};
  const Json tools = tool_variables({{"probe", "Probes.", schema}, {kUncalledTool, "Rests.", schema}});
  const auto render = [&](const std::vector<ChatMessage>& history) { return rendering(chat_template, history, tools); };
  const auto calling = [](std::vector<Call> calls) {
    return ChatMessage{.role = Role::Assistant, .calls = std::move(calls)};
  };
  const auto result_of = [](const Call& call) {
    return ChatMessage{.role = Role::Tool, .text = kResult, .call_id = call.id, .tool = call.name};
  };
  const Call first{"call00001", "probe", {{"depth", "deep"}}},
      second{"call00002", "probe", {{"depth", kSecondArgument}}};
  const Call with_long_id{"call_0123456789abcdef", first.name, first.arguments};
  const ChatMessage question{Role::User, kQuestion}, call = calling({first}), result = result_of(first);

  const std::string round = render({question, call, result});
  habits.shows_results = holds(round, {kQuestion, kResult});
  if (!habits.shows_results) return;
  habits.lists_tools = holds(round, {kUncalledTool});
  habits.takes_one_call =
      !holds(render({question, calling({first, second}), result, result_of(second)}), {kSecondArgument});
  habits.needs_short_ids = render({question, calling({with_long_id}), result_of(with_long_id)}).empty();
  habits.needs_results_answered = render({question, call, result, {Role::User, kLaterQuestion}}).empty();
  habits.drops_system_after_results = !holds(render({{Role::System, kSystem}, question, call, result}), {kSystem});
}

}  // namespace

TemplateHabits observe_habits(const ChatTemplate& chat_template) {
  TemplateHabits habits;
  observe_turns(chat_template, habits);
  observe_calls(chat_template, habits);
  return habits;
}

std::vector<ChatMessage> fit_habits(std::vector<ChatMessage> repaired, const TemplateHabits& habits) {
  if (habits.needs_alternation) repaired = with_neighbours_merged(std::move(repaired));
  if (habits.takes_one_call) repaired = with_one_call_a_turn(std::move(repaired));
  if (habits.needs_results_answered) repaired = with_results_answered(std::move(repaired));
  if (habits.needs_answer_text) repaired = with_answers_filled(std::move(repaired));
  if (habits.needs_short_ids) repaired = with_short_ids(std::move(repaired));
  // Mistral's puts the system message into the user's last one, but only while that ends the conversation.
  if (habits.drops_system || (habits.drops_system_after_results && repaired.back().role != Role::User)) {
    repaired = with_system_as_user(std::move(repaired), !habits.drops_system);
  }
  return repaired;
}

MarkedText with_turns_reopened(MarkedText rendered, const TemplateHabits& habits) {
  if (habits.lost_heading.empty()) return rendered;
  const std::string_view text = rendered.str(), ending = habits.turn_ending;
  MarkedText reopened;
  size_t copied = 0;
  for (size_t start = text.find(ending); start != std::string_view::npos; start = text.find(ending, start + 1)) {
    const size_t end = start + ending.size();
    const bool has_heading = text.substr(end).starts_with(habits.any_heading) && !rendered.has_user_text(end, end + 1);
    if (end == text.size() || has_heading || rendered.has_user_text(start, start + 1)) continue;
    reopened.append(rendered, std::exchange(copied, end), end);
    reopened.append(habits.lost_heading);
  }
  reopened.append(rendered, copied, text.size());
  return reopened;
}

MarkedText render_history(const ChatTemplate& chat_template, const std::vector<ChatMessage>& history,
                          const Json& variables, const ContentOf& content_of) {
  std::vector<Json> messages;
  messages.reserve(history.size());
  for (const ChatMessage& message : history) messages.push_back(describe_message(message, content_of(message)));
  const Json request{{"messages", messages}, {"chat_template_kwargs", variables}};
  return chat_template.render(ChatRequest::from_value(request.as_user_input()));
}

Json tool_variables(const std::vector<Function>& tools) {
  std::vector<Json> described;
  described.reserve(tools.size());
  for (const Function& tool : tools) described.push_back(describe_tool(tool));
  return {{"tools", described}};
}

MarkedText turn_opening(const ChatTemplate& chat_template, const Json& variables) {
  const std::vector<ChatMessage> history{{Role::User, kQuestion}};
  const MarkedText open = render_history(chat_template, history, variables);
  const MarkedText closed = render_history(chat_template, history, variables.with({{"add_generation_prompt", false}}));
  return open.str().starts_with(closed.str()) ? open.slice(closed.size(), open.size()) : MarkedText();
}

}  // namespace ridge
