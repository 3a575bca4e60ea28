#include "cli/answering.h"

#include <algorithm>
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

// The reply as the model writes it, with its thought, but without the stop string that ends it.
class VerbatimText {
 public:
  explicit VerbatimText(std::span<const std::string> stop) : stop_(stop) {}

  const std::string& all() const { return text_; }

  // Returns what can now be shown. `answer` is the text so far that is no thought.
  std::string_view add(const Update& update, const std::string& answer) {
    if (!update.verbatim.empty()) newest_ = text_.size();
    text_ += update.verbatim;
    if (update.outcome && !update.outcome->stop_string.empty()) {
      const size_t start = text_.rfind(answer + update.outcome->stop_string);
      if (start != std::string::npos) text_.resize(std::max(start + answer.size(), shown_));
    }
    const size_t first = shown_;
    while (shown_ < text_.size() && (update.outcome || !may_stop_at(shown_))) ++shown_;
    return std::string_view(text_).substr(first, shown_ - first);
  }

 private:
  // A stop string in a thought ends nothing, which shows when more text follows it.
  bool may_stop_at(size_t start) const {
    const std::string_view rest = std::string_view(text_).substr(start);
    return std::ranges::any_of(stop_, [&](const std::string& stop) {
      return stop.starts_with(rest) || (rest.starts_with(stop) && start + stop.size() > newest_);
    });
  }

  std::span<const std::string> stop_;
  std::string text_;
  size_t newest_ = 0;  // where the last update's text starts
  size_t shown_ = 0;
};

}  // namespace

Answer show_reply(Reply& reply, std::span<const std::string> stop, bool as_json) {
  const InterruptWatch watch;
  ProgressLine progress;
  Answer answer;
  VerbatimText text(stop);
  Update update;
  while (!update.outcome) {
    if (watch.interrupted()) reply.cancel();
    update = reply.take(kBetweenLooks);
    const double read = static_cast<double>(reply.prompt_tokens_read()) / reply.prompt_tokens();
    read > 0 && read < 1 && !update.outcome ? progress.show("of the prompt", read) : progress.erase();
    add_events(update.events, answer.message);
    const std::string_view fresh = text.add(update, answer.message.text);
    if (!as_json) print(fresh);
  }
  answer.outcome = std::move(*update.outcome);
  throw_if_failed(answer.outcome);
  as_json ? print_json(answer.outcome, text.all()) : print(text.all().ends_with('\n') ? "" : "\n");
  note_speed(answer.outcome);
  return answer;
}

}  // namespace ridge
