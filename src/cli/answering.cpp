#include "cli/answering.h"

#include <chrono>
#include <utility>

#include "base/error.h"
#include "base/setting.h"
#include "base/terminal.h"
#include "cli/console.h"
#include "cli/json_output.h"

namespace ridge {
namespace {

constexpr std::chrono::milliseconds kBetweenLooks(20);  // at Ctrl-C, and at the progress of prefill

void note_speed(const Outcome& outcome) {
  const JobReport& report = outcome.report;
  Message line = format_text("prompt: {} tokens, {:.1f} tok/s", outcome.read_tokens,
                             outcome.read_tokens == 0 ? 0 : outcome.read_tokens / report.prefill_seconds);
  if (report.cached_tokens > 0) line += format_text(", after {} reused", report.cached_tokens);
  line += format_text("; reply: {} tokens", outcome.tokens.size());
  if (outcome.decoded_tokens() > 0)
    line += format_text(", {:.1f} tok/s", outcome.decoded_tokens() / report.decode_seconds);
  if (report.drafts.drafted() > 0) line += ", " + describe(report.drafts);
  if (outcome.reason == Outcome::Reason::Cancelled) line += "; stopped";
  if (outcome.reason == Outcome::Reason::ContextFull)
    line += Message::format("; the context is full, raise it with {}", Setting::Context);
  note(line);
}

void add_events(const ReplyEvents& events, ChatMessage& message) {
  for (const ReplyEvent& event : events)
    (event.kind == ReplyEvent::Kind::Thinking ? message.thinking : message.text) += event.text;
}

void throw_if_failed(const Outcome& outcome) {
  if (outcome.is_refused()) throw InputError("{}", outcome.report.failure);
  if (outcome.reason == Outcome::Reason::Failed) throw Error("{}", outcome.report.failure);
}

}  // namespace

Answer show_reply(Reply& reply, bool as_json) {
  const InterruptWatch watch;
  ProgressLine progress;
  Answer answer;
  std::string text;
  Update update;
  while (!update.outcome) {
    if (watch.interrupted()) reply.cancel();
    update = reply.take(kBetweenLooks);
    const double read = static_cast<double>(reply.prompt_tokens_read()) / reply.prompt_tokens();
    read > 0 && read < 1 && !update.outcome ? progress.show("of the prompt", read) : progress.erase();
    if (!as_json) print(update.verbatim);
    text += update.verbatim;
    add_events(update.events, answer.message);
  }
  answer.outcome = std::move(*update.outcome);
  throw_if_failed(answer.outcome);
  as_json ? print_json(answer.outcome, text) : print(text.ends_with('\n') ? "" : "\n");
  note_speed(answer.outcome);
  return answer;
}

}  // namespace ridge
