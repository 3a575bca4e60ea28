#include "text/reply/reply_parser.h"

#include <utility>

#include "text/reply/call_reader.h"
#include "text/reply/cursor.h"

namespace ridge {
namespace {

using Kind = ReplyEvent::Kind;

std::string_view text_after_call(CallFormat format) {
  if (format == CallFormat::Llama) return ";";
  return format == CallFormat::Gemma ? kGemmaCallClosing : kCallClosing;
}

// Passes text on up to the stop string that ends first, holding back what may begin one.
class StopFilter {
 public:
  explicit StopFilter(std::vector<std::string> stops) : stops_(std::move(stops)) { std::erase(stops_, ""); }

  const std::optional<std::string>& found() const { return found_; }
  std::string flush() { return std::exchange(held_, {}); }

  std::string pass(std::string_view text) {
    std::string all = flush().append(text);
    size_t cut = all.size(), first_end = std::string::npos;
    for (const std::string& stop : stops_) {
      const size_t start = all.find(stop);
      if (start == std::string::npos || std::pair(start + stop.size(), start) >= std::pair(first_end, cut)) continue;
      cut = start;
      first_end = start + stop.size();
      found_ = stop;
    }
    if (!found_) {
      for (cut = 0; cut < all.size() && !begins_stop(std::string_view(all).substr(cut));) ++cut;
      held_ = all.substr(cut);
    }
    all.resize(cut);
    return all;
  }

 private:
  bool begins_stop(std::string_view text) const {
    return std::ranges::any_of(stops_, [&](const std::string& stop) { return stop.starts_with(text); });
  }

  std::vector<std::string> stops_;
  std::string held_;
  std::optional<std::string> found_;
};

}  // namespace

class ReplyParser::Reader {
 public:
  explicit Reader(const ReplyRules& rules)
      : rules_(rules), stops_(rules.stop), is_in_thought_(rules.thought == ThoughtStart::Open) {
    if (rules.tool_choice == ToolChoice::None) rules_.tools.clear();
  }

  ReplyEvents read(std::string_view text, bool is_last) {
    if (stops_.found()) return {};
    unread_ += text;
    is_last_ = is_last;
    while (!stops_.found() && advance()) {
    }
    if (is_last && !stops_.found()) {
      if (!is_in_thought_ && !follows_call_) add_answer(spaces_);
      add(Kind::Text, stops_.flush());
    }
    return std::exchange(events_, {});
  }

  bool is_thinking() const { return is_in_thought_ && !call_; }
  const std::optional<std::string>& stop_string() const { return stops_.found(); }
  uint32_t complete_calls() const { return complete_calls_; }

 private:
  enum class Place { Start, Prose, AfterCall };

  // Each step returns false when it needs more text.
  bool advance() {
    if (call_) return read_call();
    if (place_ == Place::Start) return read_start();
    return place_ == Place::AfterCall ? read_after_call() : read_prose();
  }

  bool must_wait(const Cursor& cursor) const { return cursor.is_starved && !is_last_; }

  bool read_start() {
    Cursor cursor{unread_};
    if (rules_.thought != ThoughtStart::Never && cursor.take_after_space(rules_.thought_tags.opening))
      is_in_thought_ = true;
    if (must_wait(cursor)) return false;
    unread_.erase(0, cursor.position);
    place_ = Place::Prose;
    return true;
  }

  // Llama's calls, and any beside a JSON answer, stand in the answer's place rather than within it.
  bool may_call() const {
    if (rules_.tools.empty() || (!rules_.parallel_calls && started_calls_ > 0)) return false;
    const bool is_llama = rules_.call_format == CallFormat::Llama;
    return is_in_thought_ ? !is_llama : !has_answer_ || !(is_llama || rules_.schema);
  }

  bool sees_call(Cursor& cursor) const {
    if (rules_.call_format == CallFormat::Llama) return cursor.sees(kLlamaCallOpening) || cursor.sees("{");
    if (rules_.call_format == CallFormat::Gemma) return cursor.sees(kGemmaCallOpening);
    return cursor.sees(kCallOpening) || (rules_.call_format == CallFormat::Xml && cursor.sees(kFunctionOpening));
  }

  bool read_prose() {
    take_prose(std::min(unread_.find_first_of("<{"), unread_.size()));
    if (unread_.empty() || stops_.found()) return false;
    Cursor cursor{unread_};
    if (is_in_thought_ && cursor.take(rules_.thought_tags.closing)) {
      unread_.erase(0, cursor.position);
      spaces_.clear();
      is_in_thought_ = false;
      trims_answer_ = true;
    } else if (may_call() && sees_call(cursor)) {
      call_ = CallReader::make(rules_.call_format, rules_.tools);
      sent_.reset();
    } else if (must_wait(cursor)) {
      return false;
    } else {
      take_prose(1);
    }
    return true;
  }

  // White space that frames a thought or a call is the template's, so it waits until more prose follows.
  void take_prose(size_t size) {
    std::string_view text = std::string_view(unread_).substr(0, size);
    const size_t kept = text.find_last_not_of(kWhiteSpace) + 1;
    if (is_in_thought_) {
      if (kept > 0) add(Kind::Thinking, joined(text.substr(0, kept), !std::exchange(has_thought_, true)));
      spaces_ += text.substr(kept);
    } else {
      if (kept > 0) add_answer(joined(text.substr(0, kept), !std::exchange(has_answer_, true) && trims_answer_));
      follows_call_ &= kept == 0;
      spaces_ += text.substr(kept);
      if ((has_answer_ || !trims_answer_) && !follows_call_ && !may_call()) add_answer(std::exchange(spaces_, {}));
    }
    unread_.erase(0, size);
  }

  // The waiting white space and the text. Trimming drops blank lines, but keeps the first line's indentation.
  std::string joined(std::string_view text, bool trims) {
    const std::string all = std::exchange(spaces_, {}).append(text);
    return all.substr(trims ? all.rfind('\n', all.find_first_not_of(kWhiteSpace)) + 1 : 0);
  }

  void add_answer(std::string_view text) {
    if (!stops_.found() && (has_answer_ || !trims_answer_)) add(Kind::Text, stops_.pass(text));
  }

  // A thought may only be musing about a call, so there it counts once it is complete.
  bool read_call() {
    const CallReader::Status status = call_->read(unread_);
    const bool is_complete = status == CallReader::Status::Complete;
    if (call_->tool() && (is_complete || !is_in_thought_)) send_call();
    if (status == CallReader::Status::Unfinished && !is_last_) return false;
    const size_t size = status == CallReader::Status::Unfinished ? unread_.size() : call_->position();
    call_.reset();
    if (!sent_) {
      take_prose(1);
      return true;
    }
    if (is_complete) {
      events_.push_back({Kind::CallEnd, "", started_calls_ - 1});
      ++complete_calls_;
    }
    unread_.erase(0, size);
    place_ = Place::AfterCall;
    return true;
  }

  void send_call() {
    if (!sent_) {
      add(Kind::Text, stops_.flush());
      events_.push_back({Kind::CallStart, call_->tool()->name, started_calls_++});
      spaces_.clear();
      follows_call_ = trims_answer_ = true;
    }
    add(Kind::CallArguments, std::string_view(call_->arguments()).substr(sent_.value_or(0)), started_calls_ - 1);
    sent_ = call_->arguments().size();
  }

  bool read_after_call() {
    Cursor cursor{unread_};
    if (rules_.call_format != CallFormat::Xml) cursor.take_after_space("}");
    cursor.take_after_space(text_after_call(rules_.call_format));
    if (must_wait(cursor)) return false;
    unread_.erase(0, cursor.is_starved ? unread_.size() : cursor.position);
    place_ = Place::Prose;
    return true;
  }

  void add(Kind kind, std::string_view text, uint32_t call = 0) {
    if (text.empty()) return;
    if (events_.empty() || events_.back().kind != kind) events_.push_back({kind, "", call});
    events_.back().text += text;
  }

  ReplyRules rules_;
  StopFilter stops_;
  std::string unread_;
  bool is_last_ = false;
  ReplyEvents events_;

  Place place_ = Place::Start;
  bool is_in_thought_;
  std::string spaces_;  // read, but not yet passed on
  bool has_thought_ = false;
  bool has_answer_ = false;
  bool trims_answer_ = false;
  bool follows_call_ = false;

  std::unique_ptr<CallReader> call_;  // while `unread_` starts with what may be a call
  std::optional<size_t> sent_;        // of its arguments, once it has been announced
  uint32_t started_calls_ = 0;
  uint32_t complete_calls_ = 0;
};

ReplyParser::ReplyParser(const ReplyRules& rules) : reader_(std::make_unique<Reader>(rules)) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

ReplyEvents ReplyParser::push(std::string_view text) { return reader_->read(text, false); }
ReplyEvents ReplyParser::finish() { return reader_->read("", true); }

bool ReplyParser::is_thinking() const { return reader_->is_thinking(); }
const std::optional<std::string>& ReplyParser::stop_string() const { return reader_->stop_string(); }
uint32_t ReplyParser::complete_calls() const { return reader_->complete_calls(); }

}  // namespace ridge
