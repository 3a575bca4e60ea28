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

constexpr std::string_view kThoughtProbes[] = {
    R"({"messages": [{"role": "user", "content": "Go."}]})",
    R"({"messages": [{"role": "user", "content": "Go."}], "enable_thinking": true})",
    R"({"messages": [{"role": "user", "content": "Go."}], "enable_thinking": false})",
    R"({"messages": [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "Gone.",
        "reasoning_content": "Where?"}], "add_generation_prompt": false})",
};

// Empty if the template refuses the request.
std::string rendering(const ChatTemplate& chat_template, std::string_view request) {
  try {
    return chat_template.render(ChatRequest::from_json(request)).str();
  } catch (const InputError&) {
    return "";
  }
}

}  // namespace

bool is_inner_tag(std::string_view text) {
  constexpr std::string_view kTags[] = {
      kThinkTags.opening,   kThinkTags.closing, kCallOpening,      kCallClosing, kLlamaCallOpening, "<|channel>",
      kChannelTags.closing, kGemmaCallOpening,  kGemmaCallClosing, kGemmaQuote,  "<|tool>",         "<tool|>"};
  return std::ranges::count(kTags, text) != 0;
}

ReplyFormat detect_reply_format(const ChatTemplate& chat_template) {
  ReplyFormat format;
  for (const std::string_view probe : kThoughtProbes) {
    format.thinks |= rendering(chat_template, probe).find(kThinkTags.opening) != std::string::npos;
  }
  // Some templates of this kind show no thought, only the token that asks for one.
  if (rendering(chat_template, kThoughtProbes[1]).find("<|think|>") != std::string::npos) {
    format.thinks = true;
    format.thought_tags = kChannelTags;
  }
  std::string calls = rendering(chat_template, kCallProbe);
  std::erase_if(calls, [](char byte) { return kWhiteSpace.find(byte) != std::string_view::npos; });
  constexpr std::pair<CallFormat, std::string_view> kSigns[] = {
      {CallFormat::Xml, "<function=probe><parameter=depth>deep</parameter>"},
      {CallFormat::Hermes, R"(<tool_call>{"name":"probe","arguments":{"depth":"deep"}})"},
      {CallFormat::Gemma, R"(<|tool_call>call:probe{depth:<|"|>deep<|"|>})"},
      {CallFormat::Llama, R"({"name":"probe","parameters":{"depth":"deep"}})"}};
  for (const auto& [candidate, sign] : kSigns) {
    if (calls.find(sign) != std::string::npos) return {candidate, true, format.thinks, format.thought_tags};
  }
  return format;
}

ThoughtStart thought_start(const ReplyFormat& format, std::string_view prompt) {
  if (!format.thinks) return ThoughtStart::Never;
  prompt = prompt.substr(0, prompt.find_last_not_of(kWhiteSpace) + 1);
  if (prompt.ends_with(format.thought_tags.opening)) return ThoughtStart::Open;
  return prompt.ends_with(format.thought_tags.closing) ? ThoughtStart::Never : ThoughtStart::Optional;
}

}  // namespace ridge
