#include "runtime/prompt/chat_renderer.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/error.h"
#include "base/setting.h"
#include "runtime/prompt/history.h"

namespace ridge {
namespace {

std::string_view without_trailing_space(std::string_view text) {
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

}  // namespace

ChatRenderer::ChatRenderer(ChatTemplate chat_template, std::optional<bool> thinking)
    : template_(std::move(chat_template)),
      thinking_(thinking),
      format_(detect_reply_format(template_)),
      habits_(observe_habits(template_)) {
  map_efforts();
}

void ChatRenderer::see_with(const std::optional<ImageGeometry>& geometry, const Tokenizer& tokenizer) {
  image_writer_ = geometry ? std::optional(ImageWriter(*geometry, tokenizer, template_)) : std::nullopt;
}

// Templates that know efforts throw on the names that they do not.
void ChatRenderer::map_efforts() {
  std::vector<int> known;
  for (int effort = 0; effort < std::ssize(kEffortNames); ++effort) {
    if (format_.messages != nullptr && std::ranges::count(format_.messages->efforts, kEffortNames[effort]) == 0)
      continue;
    try {
      render_history(template_, {{Role::User, "A"}}, {{"reasoning_effort", kEffortNames[effort]}});
      known.insert(known.begin(), effort);  // so that a tie goes to the greater
    } catch (const InputError&) {
      continue;
    }
  }
  for (int effort = 0; effort < std::ssize(efforts_) && !known.empty(); ++effort) {
    efforts_[effort] = kEffortNames[std::ranges::min(known, {}, [&](int other) { return std::abs(other - effort); })];
  }
}

Json ChatRenderer::variables(const Request& request, std::optional<bool> thinking) const {
  Json effort = request.effort ? efforts_[static_cast<size_t>(*request.effort)] : Json();
  if (format_.thinks_by_effort && thinking)
    effort = *thinking ? effort.otherwise(efforts_[static_cast<size_t>(Effort::Medium)]) : "none";
  const Json fitted{{"enable_thinking", thinking ? *thinking : Json()}, {"reasoning_effort", effort}};
  const Json own_name = format_.messages != nullptr ? Json{{format_.messages->effort_variable, effort}} : Json();
  return own_name.with(request.template_variables).with(fitted);
}

std::vector<ChatMessage> ChatRenderer::fitted(Form form, std::vector<ChatMessage> history,
                                              const Request& request) const {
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
void ChatRenderer::reopen_turn(MarkedText& text, const Json& variables) const {
  std::string_view before = without_trailing_space(text.str());
  const bool opens_thought = before.ends_with(format_.thought_tags.opening);
  if (opens_thought) before.remove_suffix(format_.thought_tags.opening.size());
  const std::string_view ending = without_trailing_space(habits_.turn_ending);
  if (ending.empty() || !without_trailing_space(before).ends_with(ending)) return;

  const MarkedText opening = turn_opening(template_, variables);
  const size_t place = opens_thought ? before.size() : text.size();
  MarkedText reopened = text.slice(0, place);
  reopened.append(opening);
  if (opening.str().find(format_.thought_tags.opening) == std::string::npos) reopened.append(text, place, text.size());
  text = std::move(reopened);
}

TextWithImages ChatRenderer::render_turns(const std::vector<ChatMessage>& history, const Request& request,
                                          const Json& variables) const {
  const ChatTemplate dated = template_.at(request.began);
  if (request.images.empty()) return {render_fitted(dated, habits_, history, variables)};
  const ImageWriter& writer = image_writer_.value();
  const ContentOf content_of = std::bind_front(&ImageWriter::content_of, &writer);
  return writer.write(render_fitted(dated, habits_, history, variables, content_of), history, request.images);
}

RenderedChat ChatRenderer::render_in(Form form, std::vector<ChatMessage> history, const Request& request,
                                     Json variables) const {
  if (const std::vector<Function>& tools = request.listed_tools; form == Form::AsGiven && !tools.empty())
    variables = variables.with(tool_variables(habits_.needs_text_defaults ? with_defaults_as_text(tools) : tools));
  const auto render = [&] { return render_turns(fitted(form, history, request), request, variables); };
  auto [text, images] = render();
  RenderedChat rendered{.text = std::move(text),
                        .images = std::move(images),
                        .calls = form == Form::AsGiven ? format_.calls : CallFormat::Hermes};
  const bool follows_results = form == Form::AsGiven && history.back().role == Role::Tool;
  if (follows_results) reopen_turn(rendered.text, variables);
  rendered.stable_bytes = rendered.text.size();

  // Some templates drop the thoughts of a run of tool calls once the user speaks again.
  if (follows_results) {
    history.insert(history.end(), {{Role::Assistant, "A"}, {Role::User, "B"}});
    const MarkedText later = render().text;
    rendered.stable_bytes = std::ranges::mismatch(later.str(), rendered.text.str()).in1 - later.str().begin();
  }
  return rendered;
}

RenderedChat ChatRenderer::render_somehow(const std::vector<ChatMessage>& history, const Request& request,
                                          const Json& variables) const {
  Message complaint;
  for (const Form form : {Form::AsGiven, Form::ToolsAsText, Form::StrictTurns}) {
    if (form == Form::AsGiven && !(format_.shows_calls && habits_.shows_results)) continue;
    try {
      return render_in(form, history, request, variables);
    } catch (const InputError& error) {
      if (complaint.empty()) complaint = error.message();
    }
  }
  throw InputError("{}", complaint);
}

std::vector<ChatMessage> ChatRenderer::history_of(const Request& request) const {
  std::vector<ChatMessage> messages = request.messages;
  // A template explains calls only beside its list of tools.
  const auto loader = std::ranges::find_if(messages, &ChatMessage::loads_tools);
  if (request.listed_tools.empty() && loader != messages.end()) {
    add_paragraph(loader->text, how_to_call(habits_.shows_results ? format_.calls : CallFormat::Hermes));
  }
  return repair_history(std::move(messages));
}

// Adds what the client has written of the reply. A thought that the template opens is closed if there must be none, but
// none is made up: a model that was never trained on an empty thought may answer nothing after one.
void ChatRenderer::begin_reply(const ChatMessage& begun, bool may_think, bool may_call, RenderedChat& chat) const {
  const ThoughtTags& tags = chat.thought_tags = format_.thought_tags;
  const MessageSyntax* messages = chat.messages = format_.messages;
  MarkedText& text = chat.text;
  chat.thought = thought_start(format_, text.str());
  if (!begun.thinking.empty() && format_.thinks && chat.thought != ThoughtStart::Never) {
    if (chat.thought == ThoughtStart::Optional)
      text.append(format_text("{}{}", tags.opening, messages != nullptr ? "" : "\n"));
    text.append(begun.thinking, true);
    chat.thought = ThoughtStart::Open;
  }
  if (chat.thought == ThoughtStart::Open && !may_think) {
    text.append(tags.ending);
    chat.thought = ThoughtStart::Never;
  }
  // Only a grammar can keep the model from a thought while it still has the choice of a call.
  if (messages != nullptr && !may_think) {
    const bool has_choice = may_call && is_addressed(chat.calls) && begun.text.empty();
    if (!has_choice) text.append(messages->answer);
    chat.thought = has_choice ? ThoughtStart::Barred : ThoughtStart::Never;
  }
  text.append(begun.text, true);
  if (!begun.text.empty()) chat.thought = ThoughtStart::Never;
  chat.thinks = may_think && format_.thinks && chat.thought != ThoughtStart::Never;
  // A template that shows no thinking gives no sign that its model can answer without a thought.
  chat.forbids_thought = !may_think && format_.thinks;
}

RenderedChat ChatRenderer::render(const Request& request) const {
  require_usable();
  std::vector<ChatMessage> history = history_of(request);
  ChatMessage begun;
  if (request.continues_last && history.back().role == Role::Assistant && history.back().calls.empty()) {
    begun = std::move(history.back());
    history.pop_back();
  }
  if (habits_.drops_turns && std::ranges::count(history, Role::Assistant, &ChatMessage::role) > 0) {
    throw InputError("the chat template prints only part of a conversation; give {} FILE", Setting::Template);
  }
  std::optional<bool> thinking = request.thinking ? request.thinking : thinking_;
  if (request.thinking_budget == 0 || (!begun.text.empty() && begun.thinking.empty())) thinking = false;

  RenderedChat chat = render_somehow(history, request, variables(request, thinking));
  begin_reply(begun, thinking != false && begun.text.empty(),
              !request.tools.empty() && request.tool_choice != ToolChoice::None, chat);
  return chat;
}

}  // namespace ridge
