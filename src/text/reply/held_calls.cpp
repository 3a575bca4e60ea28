#include "text/reply/held_calls.h"

#include <algorithm>

#include "base/error.h"

namespace ridge {
namespace {

constexpr std::string_view kLanguageLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";

// No grammar has constrained these arguments to their schema.
bool keeps_promise(const DeclaredTool& tool, const std::string& arguments) {
  if (!tool.strict) return true;
  try {
    const grammar::Schema& schema = tool.schema();
    const std::optional<grammar::Json> value = grammar::read_json(arguments, kDeepestArguments);
    return value && schema.admits(schema.root(), *value);
  } catch (const InputError&) {
    return false;  // too large to check
  }
}

}  // namespace

bool HeldCalls::read(std::string_view text) {
  while (true) {
    Cursor cursor{text, position_};
    const Step step = place_ == Place::Between ? read_between(cursor)
                      : place_ == Place::Call  ? read_call(cursor)
                                               : read_after_call(cursor);
    if (step != Step::Done) {
      const bool is_at_rest = place_ == Place::AfterCall || (place_ == Place::Between && position_ == text.size());
      is_whole_ = step == Step::Waits && is_at_rest && !calls_.empty();
      return step == Step::Waits;
    }
    position_ = cursor.position;
  }
}

HeldCalls::Step HeldCalls::read_between(Cursor& cursor) {
  cursor.skip(kWhiteSpace);
  position_ = cursor.position;
  if (cursor.rest().empty()) return Step::Waits;
  if (is_thought_closed_) return Step::Fails;
  if (!thought_closing_.empty() && cursor.take(thought_closing_)) {
    is_thought_closed_ = true;
  } else if (format_ ? CallReader::sees_opening(*format_, cursor) : cursor.sees("{") || cursor.sees("[")) {
    open_call(format_ ? CallReader::make(*format_, tools_) : make_bare_call_reader(tools_));
  } else if (format_ || !take_fence(cursor)) {
    return cursor.is_starved ? Step::Waits : Step::Fails;
  }
  return Step::Done;
}

bool HeldCalls::take_fence(Cursor& cursor) {
  if (!fence_.empty()) {
    if (!cursor.take(fence_)) return false;
    fence_.clear();
    return true;
  }
  if (!cursor.sees("```") && !cursor.sees("~~~")) return false;
  const std::string_view rest = cursor.rest();
  cursor.skip(rest.substr(0, 1));
  const size_t marks = rest.size() - cursor.rest().size();
  cursor.skip(kLanguageLetters);
  cursor.is_starved = cursor.rest().empty();
  if (!cursor.is_starved) fence_ = rest.substr(0, marks);
  return !cursor.is_starved;
}

void HeldCalls::open_call(std::unique_ptr<CallReader> reader) {
  reader_ = std::move(reader);
  searched_ = 0;
  place_ = Place::Call;
}

HeldCalls::Step HeldCalls::read_call(Cursor& cursor) {
  using Status = CallReader::Status;
  const Status status = reader_->read(cursor.rest());
  const std::string_view call = cursor.rest().substr(0, status == Status::Complete ? reader_->position() : SIZE_MAX);
  if (status == Status::Broken || is_broken_off(call)) return Step::Fails;
  if (status == Status::Unfinished) return Step::Waits;
  if (!keeps_promise(*reader_->tool(), reader_->arguments())) return Step::Fails;
  calls_.push_back({reader_->tool()->name, reader_->arguments()});
  cursor.position += call.size();
  place_ = Place::AfterCall;
  return Step::Done;
}

// A tentative call that the model abandons inside a string would otherwise swallow the real call after it.
bool HeldCalls::is_broken_off(std::string_view call) {
  const auto holds = [&](std::string_view tag) {
    const size_t start = std::max(searched_, tag.size() + 1) - tag.size();
    return !tag.empty() && call.find(tag, start) != std::string_view::npos;
  };
  const bool is_broken = format_ && (holds(opening_of(*format_)) || holds(thought_closing_));
  searched_ = call.size();
  return is_broken;
}

HeldCalls::Step HeldCalls::read_after_call(Cursor& cursor) {
  std::unique_ptr<CallReader> next = reader_->read_ending(cursor);
  if (cursor.is_starved) return Step::Waits;
  place_ = Place::Between;
  if (next) open_call(std::move(next));
  return Step::Done;
}

}  // namespace ridge
