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

}  // namespace

bool is_inner_tag(std::string_view text) {
  constexpr std::string_view kTags[] = {
      kThinkTags.opening,   kThinkTags.closing,   kCallOpening,        kCallClosing,   kLlamaCallOpening, "<|channel>",
      kChannelTags.closing, kGemmaCallOpening,    kGemmaCallClosing,   kGemmaQuote,    "<|tool>",         "<tool|>",
      kBracketTags.opening, kBracketTags.closing, kMistralCallOpening, kMistralCallId, kMistralArguments};
  return std::ranges::count(kTags, text) != 0;
}

ReplyFormat detect_reply_format(const ChatTemplate& chat_template) {
  const std::optional<ThoughtTags> tags = find_thought_tags(chat_template);
  const ReplyFormat format{.thinks = tags.has_value(), .thought_tags = tags.value_or(kThinkTags)};
  std::string calls = rendering(chat_template, kCallProbe);
  std::erase_if(calls, [](char byte) { return kWhiteSpace.find(byte) != std::string_view::npos; });
  constexpr std::pair<CallFormat, std::string_view> kSigns[] = {
      {CallFormat::Xml, "<function=probe><parameter=depth>deep</parameter>"},
      {CallFormat::Hermes, R"(<tool_call>{"name":"probe","arguments":{"depth":"deep"}})"},
      {CallFormat::Gemma, R"(<|tool_call>call:probe{depth:<|"|>deep<|"|>})"},
      {CallFormat::Mistral, R"([TOOL_CALLS][{"name":"probe","arguments":{"depth":"deep"})"},
      {CallFormat::Mistral, R"([TOOL_CALLS]probe[ARGS]{"depth":"deep"})"},
      {CallFormat::Mistral, R"([TOOL_CALLS]probe[CALL_ID]call00001[ARGS]{"depth":"deep"})"},
      {CallFormat::Llama, R"({"name":"probe","parameters":{"depth":"deep"}})"}};
  for (const auto& [candidate, sign] : kSigns) {
    if (calls.find(sign) != std::string::npos) return {candidate, true, format.thinks, format.thought_tags};
  }
  return format;
}

ThoughtStart thought_start(const ReplyFormat& format, std::string_view prompt) {
  prompt = prompt.substr(0, prompt.find_last_not_of(kWhiteSpace) + 1);
  if (prompt.ends_with(format.thought_tags.opening)) return ThoughtStart::Open;
  if (prompt.ends_with(format.thought_tags.closing)) return ThoughtStart::Never;
  return format.thinks ? ThoughtStart::Optional : ThoughtStart::Unasked;
}

}  // namespace ridge
