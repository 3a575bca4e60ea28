#pragma once

// What every front end's request is lowered to.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/local_time.h"
#include "image/image_file.h"
#include "model/model.h"
#include "runtime/json.h"
#include "text/reply/reply_rules.h"

namespace ridge {

enum class Role { System, User, Assistant, Tool };

struct Call {
  std::string id;
  std::string name;
  Json arguments;  // an object
};

// A part of a message that is not text, as a client has sent it.
struct Attachment {
  std::string_view medium;  // such as "image"
  Json source;              // of an image: base64, or a data URL
  std::string mark;         // that stands for it in the message's text; see attachment_mark()
  bool leads = false;       // it came apart from the text, and is shown before it
};

// By their marks.
using RequestImages = std::map<std::string, std::shared_ptr<const ImageFile>, std::less<>>;

inline constexpr size_t kMostImages = 256;
inline constexpr uint64_t kMostPixelsInAll = 1'000'000'000;

// These throw InputError past those limits.
void require_few_images(size_t count);
void require_few_pixels(const RequestImages& images);

struct ChatMessage {
  Role role = Role::User;
  std::string text;
  std::string thinking;
  std::vector<Call> calls;
  std::string call_id;                  // of a tool's result
  std::string tool;                     // likewise
  std::vector<Attachment> attachments;  // in order, and only while the request is being read
  bool loads_tools = false;             // its text describes tools that are not listed
  bool is_hint = false;                 // written by Ridge, and not by the client
};

struct Function {
  std::string name;
  std::string description;
  Json parameters;
  bool strict = false;  // a keyword that cannot be enforced is refused, and not passed over
};

enum class Effort { Minimal, Low, Medium, High, ExtraHigh, Max };
inline constexpr std::string_view kEffortNames[] = {"minimal", "low", "medium", "high", "xhigh", "max"};

inline constexpr size_t kMostStopStrings = 64;
inline constexpr size_t kLongestStopString = 1024;

struct SourceFile {
  std::string name;
  std::string text;
};

// The code around an editor's cursor.
struct Infill {
  std::string prefix;
  std::string suffix;
  std::optional<std::vector<SourceFile>> other_files;  // if given, even as none, the prompt is that of a whole project
  bool may_trim = false;                               // to fit the context, where another prompt would be refused
};

struct LineLimits {
  uint32_t least_indent = 0;      // a line after the first that has fewer spaces and tabs ends the reply
  std::optional<double> seconds;  // from its first token; after that the next line break ends it
};

struct Request {
  bool is_chat() const { return !infill && !raw_tokens && !raw_text; }
  // Whether the last message is the start of the reply.
  bool continues_reply() const {
    return continues_last && !messages.empty() && messages.back().role == Role::Assistant &&
           messages.back().calls.empty();
  }

  // The first of these that is there makes the prompt.
  std::optional<Infill> infill;
  std::optional<std::vector<uint32_t>> raw_tokens;
  std::optional<std::string> raw_text;
  std::vector<ChatMessage> messages;
  RequestImages images;         // that the messages show
  bool continues_last = false;  // if that is the assistant's
  bool has_next_turn = true;    // false where the API cannot send the reply back
  Json template_variables;
  std::optional<LocalTime> began;  // the conversation's start, for a template that prints the date; else the present

  std::vector<Function> listed_tools;  // what the template shows
  std::vector<Function> tools;         // what may be called
  ToolChoice tool_choice = ToolChoice::Auto;
  std::optional<std::string> required_tool;
  bool parallel_calls = true;
  Json schema;
  bool strict_schema = false;  // as a function's `strict`
  std::vector<std::string> stop;

  std::optional<bool> thinking;
  std::optional<Effort> effort;
  uint32_t thinking_budget = UINT32_MAX;

  SamplingDefaults sampling;
  std::optional<uint32_t> penalty_window;
  std::optional<uint64_t> seed;
  std::map<uint32_t, float> logit_bias;
  bool ignores_stop_tokens = false;
  uint32_t max_tokens = UINT32_MAX;
  LineLimits line_limits;
  std::optional<uint32_t> alternatives;  // asks for log probabilities, with so many others for each token

  bool stream = false;
  bool wants_verbatim = false;         // see Update::verbatim
  std::string cache_salt;              // only requests with the same one share cached state
  std::vector<std::string> log_lines;  // what was passed over; they may hold any bytes of the request
};

}  // namespace ridge
