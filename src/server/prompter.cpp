#include "server/prompter.h"

#include <algorithm>
#include <utility>

#include "base/printable.h"
#include "server/history.h"

namespace ridge::server {
namespace {

// A control token this soon after one that opens a message belongs to the same heading.
constexpr uint32_t kLongestHeading = 8;

Json describe_message(const Message& message) {
  constexpr std::string_view kRoles[] = {"system", "user", "assistant", "tool"};
  std::vector<Json> calls;
  calls.reserve(message.calls.size());
  for (const Call& call : message.calls) {
    calls.push_back(
        {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}});
  }
  const bool is_result = message.role == Role::Tool;
  return {{"role", kRoles[static_cast<size_t>(message.role)]},
          {"content", message.text},
          {"reasoning_content", message.thinking.empty() ? Json() : message.thinking},
          {"tool_calls", calls.empty() ? Json() : calls},
          {"tool_call_id", is_result ? message.call_id : Json()},
          {"name", is_result ? message.tool : Json()}};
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
  map_efforts();
}

// Templates that know efforts throw on the names that they do not.
void Prompter::map_efforts() {
  std::vector<int> known;
  for (int effort = 0; effort < std::ssize(kEffortNames); ++effort) {
    try {
      render({{Role::User, "A"}}, {{"reasoning_effort", kEffortNames[effort]}});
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

MarkedText Prompter::render(const std::vector<Message>& history, const Json& variables) const {
  std::vector<Json> messages;
  messages.reserve(history.size());
  for (const Message& message : history) messages.push_back(describe_message(message));
  const Json request{{"messages", messages}, {"chat_template_kwargs", variables}};
  return template_->render(ChatRequest::from_json(request.dump()));
}

Prompter::Rendered Prompter::render_in(Form form, std::vector<Message> history, const Request& request,
                                       Json variables) const {
  if (form != Form::AsGiven) history = with_tools_as_text(std::move(history), request.tools);
  if (form == Form::StrictTurns) history = in_strict_turns(std::move(history));
  if (form == Form::AsGiven && !request.tools.empty()) {
    std::vector<Json> tools;
    tools.reserve(request.tools.size());
    for (const Function& tool : request.tools) tools.push_back(describe_tool(tool));
    variables = variables.with({{"tools", tools}});
  }
  Rendered rendered{.text = render(history, variables),
                    .calls = form == Form::AsGiven ? format_.calls : CallFormat::Hermes};
  rendered.stable_bytes = rendered.text.size();

  // Some templates drop the thoughts of a run of tool calls once the user speaks again.
  if (history.back().role == Role::Tool && format_.thinks) {
    history.insert(history.end(), {{Role::Assistant, "A"}, {Role::User, "B"}});
    const MarkedText later = render(history, variables);
    rendered.stable_bytes = std::ranges::mismatch(later.str(), rendered.text.str()).in1 - later.str().begin();
  }
  return rendered;
}

Prompter::Rendered Prompter::render_somehow(const std::vector<Message>& history, const Request& request,
                                            const Json& variables) const {
  std::string complaint;
  for (const Form form : {Form::AsGiven, Form::ToolsAsText, Form::StrictTurns}) {
    if (form == Form::AsGiven && !format_.shows_calls) continue;
    try {
      return render_in(form, history, request, variables);
    } catch (const InputError& error) {
      if (complaint.empty()) complaint = error.what();
    }
  }
  throw InputError("{}", complaint);
}

Prepared Prompter::prepare_chat(const Request& request) const {
  if (!template_) {
    throw InputError("this model has no chat template; use /v1/completions, or start the server with --template FILE");
  }
  std::vector<Message> history = repair_history(request.messages);
  std::string opening;
  if (request.continues_last && history.back().role == Role::Assistant && history.back().calls.empty()) {
    opening = std::move(history.back().text);
    history.pop_back();
  }
  std::optional<bool> thinking = request.thinking ? request.thinking : thinking_;
  if (!opening.empty() || request.thinking_budget == 0) thinking = false;

  Rendered rendered = render_somehow(history, request, variables(request, thinking));
  Prepared prepared{.rules = rules_for(request)};
  prepared.rules.call_format = rendered.calls;
  const ThoughtTags& tags = prepared.rules.thought_tags = format_.thought_tags;
  prepared.rules.thought = thought_start(format_, rendered.text.str());
  if (thinking == false && prepared.rules.thought == ThoughtStart::Open) {
    // The template has no switch, so the thought is closed for it.
    rendered.text.append(tags.ending);
    prepared.rules.thought = ThoughtStart::Never;
  }
  rendered.text.append(opening, true);
  if (!opening.empty()) prepared.rules.thought = ThoughtStart::Never;
  prepared.thinks = format_.thinks && prepared.rules.thought != ThoughtStart::Never;
  prepared.thinking_budget = thinking == false && format_.thinks ? 0 : request.thinking_budget;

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
