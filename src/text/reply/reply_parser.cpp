#include "text/reply/reply_parser.h"

#include <utility>

#include "text/reply/call_reader.h"
#include "text/reply/held_calls.h"
#include "text/reply/message_header.h"
#include "text/reply/quoting.h"

namespace ridge {
namespace {

using Kind = ReplyEvent::Kind;

// Passes text on until a stop string is complete, holding back what may be the start of one.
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
    if (rules.tool_choice != ToolChoice::None) {
      for (Tool& tool : rules_.tools) tools_.emplace_back(std::move(tool));
    }
    rules_.tools.clear();
  }

  enum class Supply { More, Ended, Cut };

  void read_schemas() const {
    const bool needs_all = xml_tags_of(rules_.call_format) != nullptr || rules_.call_format == CallFormat::Gemma;
    for (const DeclaredTool& tool : tools_) {
      if (needs_all || tool.strict) tool.schema();
    }
  }

  ReplyEvents read(std::string_view text, Supply supply, bool is_plain = false) {
    if (stops_.found()) return {};
    unread_ += text;
    is_plain_.resize(is_plain_.size() + text.size(), is_plain);
    supply_ = supply;
    while (!stops_.found() && advance()) {
    }
    if (supply != Supply::More && !stops_.found()) {
      if (!is_in_thought_ && !follows_call_) add_answer(spaces_);
      add(Kind::Text, stops_.flush());
    }
    return std::exchange(events_, {});
  }

  bool is_thinking() const { return is_in_thought_ && !held_ && !is_closing_message(); }
  bool may_end() const { return !is_in_thought_ || (held_ && held_->is_whole()); }
  bool has_answer() const { return has_answer_ || started_calls_ > 0 || held_; }
  const std::optional<std::string>& stop_string() const { return stops_.found(); }
  uint32_t complete_calls() const { return complete_calls_; }

 private:
  enum class Place { Start, Prose, Call, AfterCall };

  // Each step returns false when it needs more text.
  bool advance() {
    if (held_) return read_held();
    if (place_ == Place::Call) return read_call();
    if (place_ == Place::Start) return read_start();
    return place_ == Place::AfterCall ? read_after_call() : read_prose();
  }

  bool must_wait(const Cursor& cursor) const { return cursor.is_starved && supply_ == Supply::More; }

  bool is_plain_at(size_t position) const { return is_plain_[is_plain_.size() - unread_.size() + position]; }

  // Where an answer can hold no prose, it can quote nothing.
  bool allows_prose() const {
    return rules_.tool_choice != ToolChoice::Required && !rules_.schema && rules_.call_format != CallFormat::Llama;
  }

  // Where the grammar allows only a tag, it may be spelled in any tokens. After a call, it allows only another.
  bool may_quote_tag() const { return !is_addressed(rules_.call_format) || (allows_prose() && !follows_call_); }

  bool starts_with_quotation() const {
    return is_plain_at(0) && (is_in_thought_ || is_in_preamble_ || may_quote_tag());
  }

  bool read_start() {
    if (rules_.messages != nullptr) return read_first_header();
    Cursor cursor{unread_};
    if (rules_.thought != ThoughtStart::Never && cursor.take_after_space(rules_.thought_tags.opening))
      is_in_thought_ = true;
    if (must_wait(cursor)) return false;
    unread_.erase(0, cursor.position);
    place_ = Place::Prose;
    return true;
  }

  bool read_first_header() {
    Cursor cursor{unread_};
    const bool has_header = rules_.thought != ThoughtStart::Never && rules_.thought != ThoughtStart::Open;
    if (has_header && read_header(cursor)) return true;
    if (must_wait(cursor)) return false;
    if (cursor.is_starved) unread_.clear();
    place_ = Place::Prose;
    return true;
  }

  // Goes on to the message whose header is at the cursor, if one is.
  bool read_header(Cursor& cursor) {
    const bool has_recipients = is_addressed(rules_.call_format) && has_room_for_call();
    auto header = take_header(cursor, *rules_.messages, has_recipients ? tools_ : DeclaredTools());
    if (!header) return false;
    if (header->tool != nullptr && may_quote_tag() && is_plain_at(cursor.position - 1))
      header = MessageHeader{MessageHeader::Kind::Answer};
    unread_.erase(0, cursor.position);
    is_in_thought_ = header->kind == MessageHeader::Kind::Thought;
    is_in_preamble_ = header->kind == MessageHeader::Kind::Preamble;
    spaces_ = (is_in_thought_ ? has_thought_ : has_answer_) ? "\n\n" : "";
    quoting_ = {};
    trims_answer_ = true;
    place_ = Place::Prose;
    if (header->tool != nullptr) open_call(CallReader::make(rules_.call_format, {header->tool, 1}));
    return true;
  }

  bool is_closing_message() const {
    return rules_.messages != nullptr && unread_.starts_with(rules_.messages->closing) && !starts_with_quotation();
  }

  // An answer may show the separator in code, or hold it in a string of its JSON.
  bool may_close_message() const {
    if (rules_.messages == nullptr || starts_with_quotation()) return false;
    return is_in_thought_ || is_in_preamble_ || (rules_.schema ? !has_answer_ : quoting_.of_call() == Quoted::No);
  }

  // Reads a separator with the next header, or as much of them as ends the reply.
  bool read_message_end(Cursor& cursor) {
    Cursor ahead = cursor;
    if (ahead.take(rules_.messages->separator()) && read_header(ahead)) return true;
    cursor.is_starved = ahead.is_starved;
    const bool ends_reply = ahead.is_starved && supply_ != Supply::More && is_closing_message();
    if (ends_reply) unread_.clear();
    return ends_reply;
  }

  bool has_room_for_call() const { return !tools_.empty() && (rules_.parallel_calls || started_calls_ == 0); }

  // Whether prose may hold a call here.
  // Llama's calls replace the answer instead of appearing inside it, and so do all calls when the answer is JSON.
  bool may_call() const {
    if (!has_room_for_call() || is_addressed(rules_.call_format)) return false;
    const bool is_llama = rules_.call_format == CallFormat::Llama;
    return is_in_thought_ ? !is_llama : !has_answer_ || !(is_llama || rules_.schema);
  }

  bool may_be_bare_call() const {
    return may_call() && !is_in_thought_ && !has_answer_ && started_calls_ == 0 && !rules_.schema;
  }

  Quoted how_quoted() const { return is_in_thought_ || allows_prose() ? quoting_.of_call() : Quoted::No; }

  bool read_prose() {
    take_prose(std::min(unread_.find_first_of("<{[`~"), unread_.size()));
    if (unread_.empty() || stops_.found()) return false;
    Cursor cursor{unread_};
    if (may_close_message() && read_message_end(cursor)) return true;
    const Quoted quoted = how_quoted();
    if (is_in_thought_ && rules_.messages == nullptr && cursor.take(rules_.thought_tags.closing)) {
      unread_.erase(0, cursor.position);
      spaces_.clear();
      quoting_ = {};
      is_in_thought_ = false;
      trims_answer_ = true;
    } else if (may_call() && quoted != Quoted::Yes && CallReader::sees_opening(rules_.call_format, cursor)) {
      if (is_in_thought_ || quoted == Quoted::Perhaps) {
        held_.emplace(tools_, rules_.call_format, is_in_thought_ ? rules_.thought_tags.closing : "");
      } else {
        open_call(CallReader::make(rules_.call_format, tools_));
      }
    } else if (must_wait(cursor)) {
      return false;
    } else if (may_be_bare_call()) {
      held_.emplace(tools_);
    } else {
      take_prose(1);
    }
    return true;
  }

  // White space around a thought or a call belongs to the template, so it is held back until more prose follows.
  void take_prose(size_t size) {
    std::string_view text = std::string_view(unread_).substr(0, size);
    for (const char byte : text) quoting_.read(byte);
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

  bool read_held() {
    const bool may_be_calls = held_->read(unread_);
    if (may_be_calls && supply_ == Supply::More) return false;
    if (may_be_calls && supply_ == Supply::Ended && held_->is_whole()) {
      for (const auto& [name, arguments] : held_->calls()) {
        start_call(name);
        add(Kind::CallArguments, arguments, started_calls_ - 1);
        end_call();
        if (!rules_.parallel_calls) break;
      }
      unread_.clear();
    } else {
      take_prose(1);
    }
    held_.reset();
    return true;
  }

  void open_call(std::unique_ptr<CallReader> call) {
    call_ = std::move(call);
    sent_.reset();
    place_ = Place::Call;
  }

  bool read_call() {
    const CallReader::Status status = call_->read(unread_);
    if (call_->tool()) {
      if (!sent_) start_call(call_->tool()->name);
      add(Kind::CallArguments, std::string_view(call_->arguments()).substr(sent_.value_or(0)), started_calls_ - 1);
      sent_ = call_->arguments().size();
    }
    if (status == CallReader::Status::Unfinished && supply_ == Supply::More) return false;
    if (!sent_) {
      take_prose(std::min<size_t>(unread_.size(), 1));
      place_ = Place::Prose;
      return true;
    }
    if (status == CallReader::Status::Complete) end_call();
    unread_.erase(0, status == CallReader::Status::Unfinished ? unread_.size() : call_->position());
    place_ = Place::AfterCall;
    return true;
  }

  void start_call(const std::string& name) {
    add(Kind::Text, stops_.flush());
    events_.push_back({Kind::CallStart, name, started_calls_++});
    spaces_.clear();
    quoting_ = {};
    follows_call_ = trims_answer_ = true;
  }

  void end_call() {
    events_.push_back({Kind::CallEnd, "", started_calls_ - 1});
    ++complete_calls_;
  }

  bool read_after_call() {
    Cursor cursor{unread_};
    std::unique_ptr<CallReader> next = call_->read_ending(cursor);
    if (must_wait(cursor)) return false;
    unread_.erase(0, cursor.is_starved ? unread_.size() : cursor.position);
    place_ = Place::Prose;
    if (next && rules_.parallel_calls) open_call(std::move(next));
    return true;
  }

  void add(Kind kind, std::string_view text, uint32_t call = 0) {
    if (text.empty()) return;
    if (events_.empty() || events_.back().kind != kind) events_.push_back({kind, "", call});
    events_.back().text += text;
  }

  ReplyRules rules_;
  std::vector<DeclaredTool> tools_;  // those that may be called
  StopFilter stops_;
  std::string unread_;
  std::vector<bool> is_plain_;  // for each byte so far, of which `unread_` holds the last
  Supply supply_ = Supply::More;
  ReplyEvents events_;

  Place place_ = Place::Start;
  bool is_in_thought_;
  bool is_in_preamble_ = false;
  Quoting quoting_;
  std::string spaces_;  // read, but not yet passed on
  bool has_thought_ = false;
  bool has_answer_ = false;
  bool trims_answer_ = false;
  bool follows_call_ = false;

  // `unread_` starts with the text of either.
  std::optional<HeldCalls> held_;
  std::unique_ptr<CallReader> call_;
  std::optional<size_t> sent_;  // of its arguments, once it has been announced
  uint32_t started_calls_ = 0;
  uint32_t complete_calls_ = 0;
};

ReplyParser::ReplyParser(const ReplyRules& rules) : reader_(std::make_unique<Reader>(rules)) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

void ReplyParser::read_schemas() { reader_->read_schemas(); }

ReplyEvents ReplyParser::push(std::string_view text) { return reader_->read(text, Reader::Supply::More); }

ReplyEvents ReplyParser::push_plain(std::string_view text) { return reader_->read(text, Reader::Supply::More, true); }

ReplyEvents ReplyParser::finish(bool is_cut) {
  return reader_->read("", is_cut ? Reader::Supply::Cut : Reader::Supply::Ended);
}

bool ReplyParser::is_thinking() const { return reader_->is_thinking(); }
bool ReplyParser::may_end() const { return reader_->may_end(); }
bool ReplyParser::has_answer() const { return reader_->has_answer(); }
const std::optional<std::string>& ReplyParser::stop_string() const { return reader_->stop_string(); }
uint32_t ReplyParser::complete_calls() const { return reader_->complete_calls(); }

}  // namespace ridge
