#include "text/reply/reply_rules.h"

#include <algorithm>

#include "base/error.h"
#include "text/chat_template.h"
#include "text/reply/call_syntax.h"

namespace ridge {
namespace {

constexpr std::string_view kCallProbe = R"({
  "tools": [{"type": "function", "function": {"name": "probe", "description": "Probes.", "parameters":
    {"type": "object", "properties": {"depth": {"type": "string", "description": "Depth."}}, "required": ["depth"]}}}],
  "messages": [
    {"role": "user", "content": "Go."},
    {"role": "assistant", "content": "", "tool_calls":
      [{"id": "call00001", "type": "function", "function": {"name": "probe", "arguments": {"depth": "deep"}}}]},
    {"role": "tool", "tool_call_id": "call00001", "name": "probe", "content": "Done."}]})";

constexpr std::string_view kDefaultProbe = R"({"messages": [{"role": "user", "content": "Go."}]})";
constexpr std::string_view kThinkingProbe =
    R"({"messages": [{"role": "user", "content": "Go."}], "enable_thinking": true})";
constexpr std::string_view kDirectProbe =
    R"({"messages": [{"role": "user", "content": "Go."}], "enable_thinking": false})";
constexpr std::string_view kPastThoughtProbe = R"({"messages": [{"role": "user", "content": "Go."},
    {"role": "assistant", "content": "Gone.", "reasoning_content": "Where?"}], "add_generation_prompt": false})";
constexpr std::string_view kNoEffortProbe =
    R"({"messages": [{"role": "user", "content": "Go."}], "reasoning_effort": "none"})";
constexpr std::string_view kHighEffortProbe =
    R"({"messages": [{"role": "user", "content": "Go."}], "reasoning_effort": "high"})";
constexpr std::string_view kThoughtPartProbe = R"({"messages": [{"role": "user", "content": "Go."},
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "Where?"}, {"type": "text", "text": "Gone."}]}]})";

// Empty if the template refuses the request.
std::string rendering(const ChatTemplate& chat_template, std::string_view request) {
  try {
    return chat_template.render(ChatRequest::from_json(request)).str();
  } catch (const InputError&) {
    return "";
  }
}

// The tags of the thought that a prompt can open, close or ask for.
std::optional<ThoughtTags> find_thought_tags(const ChatTemplate& chat_template) {
  const std::string thinking = rendering(chat_template, kThinkingProbe);
  const std::string direct = rendering(chat_template, kDirectProbe);
  // Some templates of this kind show no thought, only the token that asks for one.
  if (thinking.find("<|think|>") != std::string::npos) return kChannelTags;
  std::string shown = rendering(chat_template, kDefaultProbe) + thinking + direct;
  // Without a thinking switch, thoughts in past turns prove nothing: models that never think often share that part of
  // the template with their thinking siblings.
  if (thinking != direct) shown += rendering(chat_template, kPastThoughtProbe);
  for (const ThoughtTags& tags : {kThinkTags, kBracketTags}) {
    if (shown.find(tags.opening) != std::string::npos || shown.find(tags.closing) != std::string::npos) return tags;
  }
  return std::nullopt;
}

const MessageSyntax* find_message_syntax(const ChatTemplate& chat_template) {
  if (!rendering(chat_template, kDefaultProbe).ends_with(kAssistantStart)) return nullptr;
  const std::string answered = rendering(chat_template, kPastThoughtProbe);
  for (const MessageSyntax* syntax : kMessageSyntaxes) {
    if (answered.find(syntax->answer) != std::string::npos) return syntax;
  }
  return nullptr;
}

bool thinks_by_effort(const ChatTemplate& chat_template) {
  const std::string direct = rendering(chat_template, kNoEffortProbe);
  return !direct.empty() && direct != rendering(chat_template, kHighEffortProbe) &&
         rendering(chat_template, kThoughtPartProbe).find(kBracketTags.opening) != std::string::npos;
}

// All but the form of calls.
ReplyFormat detect_thinking(const ChatTemplate& chat_template) {
  if (const MessageSyntax* syntax = find_message_syntax(chat_template))
    return {.thinks = true, .thought_tags = syntax->thought, .messages = syntax};
  if (thinks_by_effort(chat_template)) return {.thinks = true, .thought_tags = kBracketTags, .thinks_by_effort = true};
  const std::optional<ThoughtTags> tags = find_thought_tags(chat_template);
  return {.thinks = tags.has_value(), .thought_tags = tags.value_or(kThinkTags)};
}

}  // namespace

bool is_inner_tag(std::string_view text) {
  constexpr std::string_view kTags[] = {
      kThinkTags.opening,   kThinkTags.closing,   kCallOpening,        kCallClosing,   kLlamaCallOpening, "<|channel>",
      kChannelTags.closing, kGemmaCallOpening,    kGemmaCallClosing,   kGemmaQuote,    "<|tool>",         "<tool|>",
      kBracketTags.opening, kBracketTags.closing, kMistralCallOpening, kMistralCallId, kMistralArguments, kMessageBody,
      "<|channel|>",        "<|constrain|>"};
  return std::ranges::count(kTags, text) != 0;
}

bool closes_message(std::string_view text) {
  return std::ranges::count(kMessageSyntaxes, text, &MessageSyntax::closing) != 0;
}

ReplyFormat detect_reply_format(const ChatTemplate& chat_template) {
  ReplyFormat format = detect_thinking(chat_template);
  std::string calls = rendering(chat_template, kCallProbe);
  std::erase_if(calls, [](char byte) { return kWhiteSpace.find(byte) != std::string_view::npos; });
  constexpr std::pair<CallFormat, std::string_view> kSigns[] = {
      {CallFormat::Harmony, "to=functions.probe"},
      {CallFormat::Atem, R"(<atem:invokename="probe"><atem:parametername="depth">deep</atem:parameter>)"},
      {CallFormat::Xml, "<function=probe><parameter=depth>deep</parameter>"},
      {CallFormat::Hermes, R"(<tool_call>{"name":"probe","arguments":{"depth":"deep"}})"},
      {CallFormat::Gemma, R"(<|tool_call>call:probe{depth:<|"|>deep<|"|>})"},
      {CallFormat::Mistral, R"([TOOL_CALLS][{"name":"probe","arguments":{"depth":"deep"})"},
      {CallFormat::Mistral, R"([TOOL_CALLS]probe[ARGS]{"depth":"deep"})"},
      {CallFormat::Mistral, R"([TOOL_CALLS]probe[CALL_ID]call00001[ARGS]{"depth":"deep"})"},
      {CallFormat::Llama, R"({"name":"probe","parameters":{"depth":"deep"}})"}};
  for (const auto& [candidate, sign] : kSigns) {
    if (calls.find(sign) == std::string::npos || (is_addressed(candidate) && format.messages == nullptr)) continue;
    format.calls = candidate;
    format.shows_calls = true;
    break;
  }
  return format;
}

ThoughtStart thought_start(const ReplyFormat& format, std::string_view prompt) {
  if (format.messages != nullptr && prompt.ends_with(kAssistantStart)) return ThoughtStart::Optional;
  prompt = prompt.substr(0, prompt.find_last_not_of(kWhiteSpace) + 1);
  if (prompt.ends_with(format.thought_tags.opening)) return ThoughtStart::Open;
  if (prompt.ends_with(format.thought_tags.closing)) return ThoughtStart::Never;
  return format.thinks ? ThoughtStart::Optional : ThoughtStart::Unasked;
}

// With no call to choose, the answer's header follows at once, so that the model cannot open another thought.
std::string ReplyRules::thought_ending() const {
  return std::string(thought_tags.ending).append(messages != nullptr && !allows_calls() ? messages->answer : "");
}

}  // namespace ridge
