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
constexpr const char* kThought = "730808";

Json with_thought_part(const std::string& thought, const Json& content) {
  std::vector<Json> parts = content.items();
  if (!content.str().empty()) parts.push_back({{"type", "text"}, {"text", content}});
  parts.insert(parts.begin(), Json{{"type", "thinking"}, {"thinking", thought}});
  return parts;
}

Json describe_message(const ChatMessage& message, const Json& content, ThoughtField thought_field) {
  constexpr std::string_view kRoles[] = {"system", "user", "assistant", "tool"};
  std::vector<Json> calls;
  calls.reserve(message.calls.size());
  for (const Call& call : message.calls) {
    calls.push_back(
        {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}});
  }
  const bool is_result = message.role == Role::Tool;
  const auto has_thought_in = [&](ThoughtField field) { return field == thought_field && !message.thinking.empty(); };
  return {
      {"role", kRoles[static_cast<size_t>(message.role)]},
      {"content", has_thought_in(ThoughtField::ContentPart) ? with_thought_part(message.thinking, content) : content},
      {"reasoning_content", has_thought_in(ThoughtField::ReasoningContent) ? message.thinking : Json()},
      {"thinking", has_thought_in(ThoughtField::Thinking) ? message.thinking : Json()},
      {"tool_calls", calls.empty() ? Json() : calls},
      {"tool_call_id", is_result ? message.call_id : Json()},
      {"name", is_result ? message.tool : Json()}};
}

// Empty if the template throws.
std::string rendering(const ChatTemplate& chat_template, const std::vector<ChatMessage>& history, const Json& variables,
                      ThoughtField thought_field = ThoughtField::ReasoningContent) {
  try {
    return render_history(chat_template, history, variables, &ChatMessage::text, thought_field).str();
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
  habits.refuses_channel_tags =
      !talk.empty() && render({question, {Role::Assistant, std::string(kChannelMessages.answer)}, later}).empty();

  const std::string answered = rendering(chat_template, {question, answer}, {{"add_generation_prompt", false}});
  if (const size_t place = answered.rfind(kAnswer); place != std::string::npos) {
    habits.turn_ending = answered.substr(place + std::string_view(kAnswer).size());
  }
  observe_lost_heading(chat_template, talk, habits);
}

// Some templates show a thought only in the last message, and some only before a call.
ThoughtField observe_thought_field(const ChatTemplate& chat_template) {
  const ChatMessage question{Role::User, kQuestion}, answer{Role::Assistant, kAnswer, kThought};
  const ChatMessage call{Role::Assistant, "", kThought, {{"call00001", "probe", Json::object()}}};
  const auto shown = [&](ThoughtField field) {
    const Json closed{{"add_generation_prompt", false}};
    return rendering(chat_template, {question, answer}, closed, field) +
           rendering(chat_template, {question, call}, closed, field);
  };
  if (holds(shown(ThoughtField::ReasoningContent), {kThought})) return ThoughtField::ReasoningContent;
  if (holds(shown(ThoughtField::Thinking), {kThought})) return ThoughtField::Thinking;
  // A template that knows no such part may print the whole list.
  const std::string tagged = std::string(kBracketTags.opening) + kThought;
  return holds(shown(ThoughtField::ContentPart), {tagged.c_str()}) ? ThoughtField::ContentPart
                                                                   : ThoughtField::ReasoningContent;
}

void observe_calls(const ChatTemplate& chat_template, TemplateHabits& habits) {
  const Json schema{{"type", "object"},
                    {"properties", {{"depth", {{"type", "string"}, {"description", "Depth."}}}}},
                    {"required", Json::list({"depth"})}};
  const Json tools = tool_variables({{"probe", "Probes.", schema}, {kUncalledTool, "Rests.", schema}});
  const auto render = [&](const std::vector<ChatMessage>& history) {
    return rendering(chat_template, history, tools, habits.thought_field);
  };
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
  habits.refuses_preamble = render({question, {Role::Assistant, kAnswer, kThought, {first}}, result}).empty();
  const Json choice = Json::parse(R"({"properties": {"depth": {"type": "integer", "enum": [1, 2], "default": 1}}})");
  habits.needs_text_defaults =
      rendering(chat_template, {question}, tool_variables({{"probe", "Probes.", choice}})).empty();
  habits.needs_short_ids = render({question, calling({with_long_id}), result_of(with_long_id)}).empty();
  habits.needs_results_answered = render({question, call, result, {Role::User, kLaterQuestion}}).empty();
  habits.drops_system_after_results = !holds(render({{Role::System, kSystem}, question, call, result}), {kSystem});
}

// Gives the assistant's heading back to each of its messages that the template left outside any turn.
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

}  // namespace

TemplateHabits observe_habits(const ChatTemplate& chat_template) {
  TemplateHabits habits{.thought_field = observe_thought_field(chat_template)};
  observe_turns(chat_template, habits);
  observe_calls(chat_template, habits);
  return habits;
}

std::vector<ChatMessage> fit_habits(std::vector<ChatMessage> repaired, const TemplateHabits& habits) {
  if (habits.needs_alternation) repaired = with_neighbours_merged(std::move(repaired));
  if (habits.takes_one_call) repaired = with_one_call_a_turn(std::move(repaired));
  if (habits.needs_results_answered) repaired = with_results_answered(std::move(repaired));
  if (habits.needs_answer_text) repaired = with_answers_filled(std::move(repaired));
  if (habits.refuses_preamble) repaired = with_preambles_as_thoughts(std::move(repaired));
  if (habits.refuses_channel_tags) repaired = with_channel_tags_hidden(std::move(repaired));
  if (habits.needs_short_ids) repaired = with_short_ids(std::move(repaired));
  // Mistral's puts the system message into the user's last one, but only while that ends the conversation.
  if (habits.drops_system || (habits.drops_system_after_results && repaired.back().role != Role::User)) {
    repaired = with_system_as_user(std::move(repaired), !habits.drops_system);
  }
  return repaired;
}

MarkedText render_history(const ChatTemplate& chat_template, const std::vector<ChatMessage>& history,
                          const Json& variables, const ContentOf& content_of, ThoughtField thought_field) {
  std::vector<Json> messages;
  messages.reserve(history.size());
  for (const ChatMessage& message : history)
    messages.push_back(describe_message(message, content_of(message), thought_field));
  const Json request{{"messages", messages}, {"chat_template_kwargs", variables}};
  return chat_template.render(ChatRequest::from_value(request.as_user_input()));
}

MarkedText render_fitted(const ChatTemplate& chat_template, const TemplateHabits& habits,
                         const std::vector<ChatMessage>& history, const Json& variables, const ContentOf& content_of) {
  MarkedText text = render_history(chat_template, history, variables, content_of, habits.thought_field);
  if (habits.refuses_channel_tags) text = with_channel_tags_shown(text);
  return with_turns_reopened(std::move(text), habits);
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
