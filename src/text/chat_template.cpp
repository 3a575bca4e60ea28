#include "text/chat_template.h"

#include <optional>
#include <string>

#include "base/printable.h"
#include "base/setting.h"
#include "format/checkpoint.h"
#include "text/go_template/translation.h"
#include "text/jinja/template.h"
#include "text/template_source.h"

namespace ridge {
namespace {

using jinja::Value;

// Some templates look back over the conversation at every message, so the allowance grows with it.
constexpr uint64_t kBaseSteps = 20'000'000;
constexpr uint64_t kStepsPerMessage = 50'000;

// The variables with each message's string as a list of one part.
jinja::Dict with_content_in_parts(jinja::Dict variables) {
  jinja::List messages;
  for (const Value& message : variables.find("messages")->list()) {
    jinja::Dict members = message.dict(), part;
    if (const Value content = *members.find("content"); content.is_text()) {
      part.set(Value::trusted("type"), Value::trusted("text"));
      part.set(Value::trusted("text"), content);
      members.set(Value::trusted("content"), jinja::List{std::move(part)});
    }
    messages.emplace_back(std::move(members));
  }
  variables.set(Value::trusted("messages"), std::move(messages));
  return variables;
}

enum class Content {
  AsGiven,
  InParts,  // some templates of vision models read only lists of parts, and drop a plain string without a word
  Dropped,
};

Content content_shown_by(const jinja::Template& chat) {
  constexpr uint64_t kProbeSteps = 100'000;
  const PlainMessage probe{"user", "7301 9405"};
  // Nothing if the template throws. A real request will then report the template's own error.
  const auto shows_probe = [&](jinja::Dict variables) -> std::optional<bool> {
    for (const char* name : {"bos_token", "eos_token"}) variables.set(Value::trusted(name), MarkedText());
    try {
      return chat.render(variables, kProbeSteps).str().find(probe.content) != std::string::npos;
    } catch (const InputError&) {
      return std::nullopt;
    }
  };
  const ChatRequest request = ChatRequest::from_messages({&probe, 1});
  const std::optional<bool> plain = shows_probe(request.variables());
  if (plain == true) return Content::AsGiven;
  if (shows_probe(with_content_in_parts(request.variables())) == true) return Content::InParts;
  return plain.has_value() ? Content::Dropped : Content::AsGiven;
}

// In Jinja or in Go.
bool names_clock(std::string_view source) {
  return source.find("strftime_now") != std::string_view::npos || source.find("currentDate") != std::string_view::npos;
}

Value spelling_of(std::optional<uint32_t> token, const Tokenizer& tokenizer) {
  return Value::trusted(token ? tokenizer.bytes(*token) : "");
}

}  // namespace

struct ChatTemplate::Compiled {
  Compiled(std::string_view source, const Tokenizer* tokenizer)
      : usual(go_template::is_go(source) ? go_template::to_jinja(source) : source),
        content(content_shown_by(usual)),
        start(printable(source, 40)),
        reads_clock(names_clock(source)) {
    if (source.empty()) throw InputError("the chat template is empty; use another template");
    if (!tokenizer) return;
    bos = spelling_of(tokenizer->bos(), *tokenizer);
    eos = spelling_of(tokenizer->eos(), *tokenizer);
  }

  jinja::Template usual;
  Content content;
  std::string start;  // of the source, which may be only a name
  bool reads_clock;
  std::optional<jinja::Template> for_tools;
  Value bos = MarkedText();
  Value eos = MarkedText();
};

ChatTemplate::ChatTemplate(const Checkpoint& checkpoint, const Tokenizer& tokenizer) {
  const auto source = find_template(checkpoint, kDefaultTemplate);
  if (!source) {
    throw InputError("{} has no chat template; use an instruct model, or give a raw prompt",
                     checkpoint.path().string());
  }
  auto compiled = std::make_shared<Compiled>(*source, &tokenizer);
  if (const auto for_tools = find_template(checkpoint, kToolTemplate)) {
    compiled->for_tools.emplace(*for_tools);
    compiled->reads_clock |= names_clock(*for_tools);
  }
  compiled_ = std::move(compiled);
}

ChatTemplate::ChatTemplate(std::string_view source, const Tokenizer& tokenizer)
    : compiled_(std::make_shared<Compiled>(source, &tokenizer)) {}

ChatTemplate::ChatTemplate(std::string_view source) : compiled_(std::make_shared<Compiled>(source, nullptr)) {}

bool ChatTemplate::exists_in(const Checkpoint& checkpoint) {
  return find_template(checkpoint, kDefaultTemplate).has_value();
}

void ChatTemplate::require_messages_shown() const {
  if (compiled_->content != Content::Dropped) return;
  throw InputError("the chat template '{}' never prints the messages; give a Jinja template with {} FILE",
                   compiled_->start, Setting::Template);
}

bool ChatTemplate::reads_clock() const { return compiled_->reads_clock; }

ChatTemplate ChatTemplate::at(std::optional<LocalTime> time) const {
  ChatTemplate copy = *this;
  copy.time_ = time;
  return copy;
}

MarkedText ChatTemplate::render(const ChatRequest& request) const {
  jinja::Dict variables =
      compiled_->content == Content::InParts ? with_content_in_parts(request.variables()) : request.variables();
  variables.set(Value::trusted("bos_token"), compiled_->bos);
  variables.set(Value::trusted("eos_token"), compiled_->eos);
  const bool uses_tools = compiled_->for_tools && variables.find("tools")->is_true();
  const uint64_t steps = kBaseSteps + kStepsPerMessage * length_of(*variables.find("messages"));
  return (uses_tools ? *compiled_->for_tools : compiled_->usual)
      .render(variables, steps, time_.value_or(local_time_now()));
}

std::vector<uint32_t> ChatTemplate::encode(const ChatRequest& request, const Tokenizer& tokenizer) const {
  std::vector<uint32_t> tokens = tokenizer.encode(render(request));
  tokenizer.ensure_bos(tokens);
  return tokens;
}

}  // namespace ridge
