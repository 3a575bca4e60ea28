#include "server/prompter.h"

#include <algorithm>
#include <utility>

#include "base/printable.h"
#include "server/history.h"

namespace ridge::server {
namespace {

// A control token this soon after one that opens a message belongs to the same heading.
constexpr uint32_t kLongestHeading = 8;

std::string_view without_trailing_space(std::string_view text) {
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

ReplyRules rules_for(const Request& request) {
  ReplyRules rules{.tool_choice = request.tool_choice, .parallel_calls = request.parallel_calls, .stop = request.stop};
  for (const Function& tool : request.tools) {
    if (request.required_tool.value_or(tool.name) == tool.name)
      rules.tools.push_back({tool.name, tool.parameters.dump(), tool.strict});
  }
  if (request.required_tool && rules.tools.empty()) {
    throw InputError("tool_choice names '{}', which is not among the tools; declare it",
                     printable(*request.required_tool));
  }
  if (!request.schema.is_null()) rules.schema = request.schema.dump();
  rules.strict_schema = request.strict_schema;
  return rules;
}

uint32_t tokens_within(size_t bytes, std::span<const uint32_t> tokens, const Tokenizer& tokenizer) {
  uint32_t count = 0;
  for (size_t sum = 0; count < tokens.size(); ++count) {
    sum += tokenizer.bytes(tokens[count]).size();
    if (sum > bytes) break;
  }
  return count;
}

}  // namespace

Prompter::Prompter(Tokenizer tokenizer, std::optional<ChatTemplate> chat_template, std::optional<bool> thinking)
    : tokenizer_(std::move(tokenizer)), template_(std::move(chat_template)), thinking_(thinking) {
  if (!template_) return;
  format_ = detect_reply_format(*template_);
  habits_ = observe_habits(*template_);
  map_efforts();
}

// Templates that know efforts throw on the names that they do not.
void Prompter::map_efforts() {
  std::vector<int> known;
  for (int effort = 0; effort < std::ssize(kEffortNames); ++effort) {
    try {
      render_history(*template_, {{Role::User, "A"}}, {{"reasoning_effort", kEffortNames[effort]}});
      known.insert(known.begin(), effort);  // so that a tie goes to the greater
    } catch (const InputError&) {
      continue;
    }
  }
  for (int effort = 0; effort < std::ssize(efforts_) && !known.empty(); ++effort) {
    efforts_[effort] = kEffortNames[std::ranges::min(known, {}, [&](int other) { return std::abs(other - effort); })];
  }
}

Json Prompter::variables(const Request& request, std::optional<bool> thinking) const {
  const Json fitted{{"enable_thinking", thinking ? *thinking : Json()},
                    {"reasoning_effort", request.effort ? efforts_[static_cast<size_t>(*request.effort)] : Json()}};
  return request.template_variables.with(fitted);
}

std::vector<Message> Prompter::fitted(Form form, std::vector<Message> history, const Request& request) const {
  if (form != Form::AsGiven) {
    history = with_tools_as_text(std::move(history), request.listed_tools);
  } else if (!habits_.lists_tools) {
    history = with_tools_declared(std::move(history), request.listed_tools, format_.calls);
  }
  if (form == Form::AsGiven && format_.calls == CallFormat::Llama && habits_.takes_one_call) {
    history = with_llama_calls_joined(std::move(history));
  }
  if (form == Form::StrictTurns) history = in_strict_turns(std::move(history));
  return fit_habits(std::move(history), habits_);
}

// Gemma's templates end the model's turn after a call's result if the call came with text, and open no other.
void Prompter::reopen_turn(MarkedText& text, const Json& variables) const {
  std::string_view before = without_trailing_space(text.str());
  const bool opens_thought = before.ends_with(format_.thought_tags.opening);
  if (opens_thought) before.remove_suffix(format_.thought_tags.opening.size());
  const std::string_view ending = without_trailing_space(habits_.turn_ending);
  if (ending.empty() || !without_trailing_space(before).ends_with(ending)) return;

  const MarkedText opening = turn_opening(*template_, variables);
  const size_t place = opens_thought ? before.size() : text.size();
  MarkedText reopened = text.slice(0, place);
  reopened.append(opening);
  if (opening.str().find(format_.thought_tags.opening) == std::string::npos) reopened.append(text, place, text.size());
  text = std::move(reopened);
}

Prompter::Rendered Prompter::render_in(Form form, std::vector<Message> history, const Request& request,
                                       Json variables) const {
  if (form == Form::AsGiven && !request.listed_tools.empty())
    variables = variables.with(tool_variables(request.listed_tools));
  const auto render = [&] {
    return with_turns_reopened(render_history(*template_, fitted(form, history, request), variables), habits_);
  };
  Rendered rendered{.text = render(), .calls = form == Form::AsGiven ? format_.calls : CallFormat::Hermes};
  const bool follows_results = form == Form::AsGiven && history.back().role == Role::Tool;
  if (follows_results) reopen_turn(rendered.text, variables);
  rendered.stable_bytes = rendered.text.size();

  // Some templates drop the thoughts of a run of tool calls once the user speaks again.
  if (follows_results) {
    history.insert(history.end(), {{Role::Assistant, "A"}, {Role::User, "B"}});
    const MarkedText later = render();
    rendered.stable_bytes = std::ranges::mismatch(later.str(), rendered.text.str()).in1 - later.str().begin();
  }
  return rendered;
}

Prompter::Rendered Prompter::render_somehow(const std::vector<Message>& history, const Request& request,
                                            const Json& variables) const {
  std::string complaint;
  for (const Form form : {Form::AsGiven, Form::ToolsAsText, Form::StrictTurns}) {
    if (form == Form::AsGiven && !(format_.shows_calls && habits_.shows_results)) continue;
    try {
      return render_in(form, history, request, variables);
    } catch (const InputError& error) {
      if (complaint.empty()) complaint = error.what();
    }
  }
  throw InputError("{}", complaint);
}

std::vector<Message> Prompter::history_of(const Request& request) const {
  std::vector<Message> messages = request.messages;
  // A template explains calls only beside its list of tools.
  const auto loader = std::ranges::find_if(messages, &Message::loads_tools);
  if (request.listed_tools.empty() && loader != messages.end()) {
    add_paragraph(loader->text, how_to_call(habits_.shows_results ? format_.calls : CallFormat::Hermes));
  }
  return repair_history(std::move(messages));
}

// Adds what the client has written of the reply. A thought that the template opens is closed if there must be none, but
// none is made up: a model that was never trained on an empty thought may answer nothing after one.
void Prompter::begin_reply(const Message& begun, bool may_think, MarkedText& text, ReplyRules& rules) const {
  const ThoughtTags& tags = rules.thought_tags = format_.thought_tags;
  rules.thought = thought_start(format_, text.str());
  if (!begun.thinking.empty() && format_.thinks && rules.thought != ThoughtStart::Never) {
    if (rules.thought == ThoughtStart::Optional) text.append(format_text("{}\n", tags.opening));
    text.append(begun.thinking, true);
    rules.thought = ThoughtStart::Open;
  }
  if (rules.thought == ThoughtStart::Open && !may_think) {
    text.append(tags.ending);
    rules.thought = ThoughtStart::Never;
  }
  text.append(begun.text, true);
  if (!begun.text.empty()) rules.thought = ThoughtStart::Never;
}

Prepared Prompter::prepare_chat(const Request& request) const {
  if (!template_) {
    throw InputError("this model has no chat template; use /v1/completions, or start the server with --template FILE");
  }
  template_->require_messages_shown();
  std::vector<Message> history = history_of(request);
  Message begun;
  if (request.continues_last && history.back().role == Role::Assistant && history.back().calls.empty()) {
    begun = std::move(history.back());
    history.pop_back();
  }
  if (habits_.drops_turns && std::ranges::count(history, Role::Assistant, &Message::role) > 0) {
    throw InputError("the chat template prints only part of a conversation; start the server with --template FILE");
  }
  std::optional<bool> thinking = request.thinking ? request.thinking : thinking_;
  if (request.thinking_budget == 0 || (!begun.text.empty() && begun.thinking.empty())) thinking = false;
  const bool may_think = thinking != false && begun.text.empty();

  Rendered rendered = render_somehow(history, request, variables(request, thinking));
  Prepared prepared{.rules = rules_for(request), .thinking_budget = request.thinking_budget};
  // Where the template shows no thinking, nothing tells that the model could answer without the thought that it opens.
  if (!may_think && format_.thinks) prepared.thinking_budget = 0;
  prepared.rules.call_format = rendered.calls;
  begin_reply(begun, may_think, rendered.text, prepared.rules);
  prepared.thinks = may_think && format_.thinks && prepared.rules.thought != ThoughtStart::Never;

  Prompt& prompt = prepared.prompt;
  prompt.tokens = tokenizer_.encode(rendered.text);
  tokenizer_.ensure_bos(prompt.tokens);
  prompt.stable_length = tokens_within(rendered.stable_bytes, prompt.tokens, tokenizer_);
  return prepared;
}

// Read from the tokens, so that it holds for any template and for raw prompts too.
std::vector<uint32_t> Prompter::boundaries(std::span<const uint32_t> tokens) const {
  std::vector<uint32_t> found;
  uint32_t heading_end = kLongestHeading;
  for (uint32_t i = 0; i < tokens.size(); ++i) {
    if (!tokenizer_.is_control(tokens[i]) || is_inner_tag(tokenizer_.bytes(tokens[i]))) continue;
    if (tokenizer_.is_stop(tokens[i])) {
      heading_end = 0;
    } else if (i >= heading_end) {
      found.push_back(i);
      heading_end = i + kLongestHeading;
    }
  }
  return found;
}

Prepared Prompter::prepare(const Request& request) const {
  Prepared prepared;
  if (request.raw_tokens || request.raw_text) {
    prepared.rules = rules_for(request);
    prepared.prompt.tokens = request.raw_tokens ? *request.raw_tokens : tokenizer_.encode(*request.raw_text);
  } else {
    prepared = prepare_chat(request);
  }
  if (prepared.prompt.tokens.empty()) throw InputError("the prompt is empty; give some text");
  prepared.prompt.boundaries = boundaries(prepared.prompt.tokens);
  return prepared;
}

}  // namespace ridge::server
