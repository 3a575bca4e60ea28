// How a model writes thoughts and calls, and what one reply may contain.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ridge {

class ChatTemplate;

struct ThoughtTags {
  std::string_view opening;
  std::string_view closing;
  std::string_view ending;  // the closing tag as the model would write it, with any white space
};

inline constexpr ThoughtTags kThinkTags{"<think>", "</think>", "\n</think>\n\n"};
inline constexpr ThoughtTags kChannelTags{"<|channel>thought", "<channel|>", "<channel|>"};
inline constexpr ThoughtTags kBracketTags{"[THINK]", "[/THINK]", "[/THINK]"};

inline constexpr std::string_view kCallOpening = "<tool_call>";
inline constexpr std::string_view kCallClosing = "</tool_call>";
inline constexpr std::string_view kLlamaCallOpening = "<|python_tag|>";
inline constexpr std::string_view kGemmaCallOpening = "<|tool_call>";
inline constexpr std::string_view kGemmaCallClosing = "<tool_call|>";
inline constexpr std::string_view kGemmaQuote = "<|\"|>";
inline constexpr std::string_view kMistralCallOpening = "[TOOL_CALLS]";
inline constexpr std::string_view kMistralCallId = "[CALL_ID]";
inline constexpr std::string_view kMistralArguments = "[ARGS]";

// Whether a control token with this text occurs inside a turn, instead of starting or ending one.
bool is_inner_tag(std::string_view text);

enum class CallFormat {
  Hermes,   // <tool_call>{"name": N, "arguments": {...}}</tool_call>
  Xml,      // <tool_call><function=N><parameter=K>V</parameter></function></tool_call>
  Llama,    // {"name": N, "parameters": {...}} as the whole answer
  Gemma,    // <|tool_call>call:N{K:<|"|>V<|"|>,L:[1,true]}<tool_call|>
  Mistral,  // [TOOL_CALLS]N[ARGS]{...}, or [TOOL_CALLS][{"name": N, "arguments": {...}}, ...]
};

// How a model writes its replies.
struct ReplyFormat {
  CallFormat calls = CallFormat::Hermes;  // also when the template shows none that is known
  bool shows_calls = false;               // the template writes earlier calls in that form
  bool thinks = false;                    // the prompt for a reply can open a thought, close one or ask for one
  ThoughtTags thought_tags = kThinkTags;
};

// Renders made-up conversations and looks at the result, so call it once for a model. It does not throw.
ReplyFormat detect_reply_format(const ChatTemplate& chat_template);

enum class ThoughtStart {
  Never,
  Optional,  // the model may open a thought before it answers
  Open,      // the prompt has opened one
  Unasked,   // the template shows none, but one that the model opens is read as a thought
};

// Reads the end of a rendered prompt.
ThoughtStart thought_start(const ReplyFormat& format, std::string_view prompt);

// Levels of a call's arguments, their own object included. The server must be able to read them back.
inline constexpr int kDeepestArguments = 100;

struct Tool {
  std::string name;
  std::string parameters;  // a JSON Schema; empty or unreadable allows any arguments
  bool strict = false;     // the schema is refused unless all of it can be enforced
};

// To demand one function, choose Required and list only that tool.
enum class ToolChoice { Auto, None, Required };

// What one reply may hold. The defaults leave it plain text, as a raw completion is.
struct ReplyRules {
  CallFormat call_format = CallFormat::Hermes;
  ThoughtStart thought = ThoughtStart::Never;
  std::vector<Tool> tools;
  ToolChoice tool_choice = ToolChoice::Auto;
  bool parallel_calls = true;
  std::optional<std::string> schema;  // a JSON Schema for the answer; JSON mode is {"type": "object"}
  std::vector<std::string> stop;      // these end the answer's text, not a thought or a call
  ThoughtTags thought_tags = kThinkTags;
  bool strict_schema = false;  // as Tool::strict

  // False for a completion, and where the prompt has begun the model's turn with a thought or with text.
  bool starts_text() const { return thought == ThoughtStart::Optional || thought == ThoughtStart::Unasked; }
};

}  // namespace ridge
