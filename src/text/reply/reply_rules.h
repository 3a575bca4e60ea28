// How a model writes thoughts and calls, and what one reply may contain.

#pragma once

#include <array>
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

inline constexpr std::string_view kMessageStart = "<|start|>";
inline constexpr std::string_view kAssistantStart = "<|start|>assistant";
inline constexpr std::string_view kMessageBody = "<|message|>";
inline constexpr std::string_view kRecipient = " to=";

// Some models write a reply as a row of messages, each with a header that says what or whom it is for. The prompt
// ends with kAssistantStart, where the first header begins. Every header ends with kMessageBody.
struct MessageSyntax {
  std::string_view closing;      // of a message after which the reply may go on
  ThoughtTags thought;           // its header, and then the separator
  std::string_view answer;       // its header
  std::string_view preamble;     // the header of what the user is told before a call, if there is one
  std::string_view tool_prefix;  // before a tool's name, as a recipient
  // The templates print any effort that they are given, but the models know only these.
  std::array<std::string_view, 4> efforts;
  std::string_view effort_variable;

  // What stands between one message's text and the next one's header.
  constexpr std::string_view separator() const { return thought.closing; }
};

inline constexpr MessageSyntax kChannelMessages{
    .closing = "<|end|>",
    .thought = {"<|channel|>analysis<|message|>", "<|end|><|start|>assistant", "<|end|><|start|>assistant"},
    .answer = "<|channel|>final<|message|>",
    .preamble = "<|channel|>commentary<|message|>",
    .tool_prefix = "functions.",
    .efforts = {"low", "medium", "high"},
    .effort_variable = "reasoning_effort"};
inline constexpr MessageSyntax kRecipientMessages{
    .closing = "<|eom|>",
    .thought = {" to=self<|message|>", "<|eom|><|start|>assistant", "<|eom|><|start|>assistant"},
    .answer = " to=user<|message|>",
    .efforts = {"low", "medium", "high", "xhigh"},
    .effort_variable = "reasoning_strength"};
inline constexpr std::array kMessageSyntaxes{&kChannelMessages, &kRecipientMessages};

// Whether a control token with this text occurs inside a message, instead of starting or ending one.
bool is_inner_tag(std::string_view text);
// Whether it ends a message, but not always the reply.
bool closes_message(std::string_view text);

enum class CallFormat {
  Hermes,   // <tool_call>{"name": N, "arguments": {...}}</tool_call>
  Xml,      // <tool_call><function=N><parameter=K>V</parameter></function></tool_call>
  Llama,    // {"name": N, "parameters": {...}} as the whole answer
  Gemma,    // <|tool_call>call:N{K:<|"|>V<|"|>,L:[1,true]}<tool_call|>
  Mistral,  // [TOOL_CALLS]N[ARGS]{...}, or [TOOL_CALLS][{"name": N, "arguments": {...}}, ...]
  Harmony,  // <|channel|>commentary to=functions.N<|message|>{...}
  Atem,     //  to=N<|message|><atem:function_calls><atem:invoke name="N"><atem:parameter name="K">V</atem:parameter>...
};

// Whether each call is a message of its own, whose header names the tool.
constexpr bool is_addressed(CallFormat format) { return format == CallFormat::Harmony || format == CallFormat::Atem; }

// How a model writes its replies.
struct ReplyFormat {
  CallFormat calls = CallFormat::Hermes;  // also when the template shows none that is known
  bool shows_calls = false;               // the template writes earlier calls in that form
  bool thinks = false;                    // the prompt for a reply can open a thought, close one or ask for one
  ThoughtTags thought_tags = kThinkTags;
  const MessageSyntax* messages = nullptr;  // if a reply is a row of them
  bool thinks_by_effort = false;            // the template's only switch is an effort of "none"
};

// Renders made-up conversations and looks at the result, so call it once for a model. It does not throw.
ReplyFormat detect_reply_format(const ChatTemplate& chat_template);

enum class ThoughtStart {
  Never,
  Optional,  // the model may open a thought before it answers
  Open,      // the prompt has opened one
  Unasked,   // the template shows none, but one that the model opens is read as a thought
  Barred,    // a message's header comes first, and may not be a thought's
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
  const MessageSyntax* messages = nullptr;

  bool allows_calls() const { return !tools.empty() && tool_choice != ToolChoice::None; }
  // What closes a thought that goes on for too long.
  std::string thought_ending() const;

  // False for a completion, and where the prompt has begun the model's turn with a thought or with text.
  bool starts_text() const { return thought == ThoughtStart::Optional || thought == ThoughtStart::Unasked; }
};

}  // namespace ridge
