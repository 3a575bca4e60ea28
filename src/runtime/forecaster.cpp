#include "runtime/forecaster.h"

#include <algorithm>
#include <utility>

namespace ridge {
namespace {

constexpr size_t kMostWaiting = 4;

}  // namespace

void Forecaster::Inbox::post(Request turn) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return;
  turns_.push_back(std::move(turn));
  if (turns_.size() > kMostWaiting) turns_.pop_front();
  changed_.notify_one();
}

Forecaster::Forecaster(const Prompter& prompter, Spellings& spellings, std::function<void(Prepared)> expect)
    : prompter_(prompter), spellings_(spellings), expect_(std::move(expect)), thread_([this] { work(); }) {}

Forecaster::~Forecaster() {
  {
    const std::lock_guard lock(inbox_->mutex_);
    inbox_->is_closed_ = true;
    inbox_->changed_.notify_one();
  }
  thread_.join();
}

void Forecaster::work() {
  for (;;) {
    std::unique_lock lock(inbox_->mutex_);
    inbox_->changed_.wait(lock, [this] { return inbox_->is_closed_ || !inbox_->turns_.empty(); });
    if (inbox_->is_closed_) return;
    Request turn = std::move(inbox_->turns_.front());
    inbox_->turns_.pop_front();
    lock.unlock();
    try {
      forecast(std::move(turn));
    } catch (const std::exception&) {
      continue;  // the turn itself will report that, if it comes
    }
  }
}

// A call is followed by its result, and an answer by the user's next message.
void Forecaster::forecast(Request turn) {
  std::vector<ChatMessage>& messages = turn.messages;
  const size_t reply = messages.size() - 1;
  const std::vector<Call>& calls = messages[reply].calls;
  messages.push_back(calls.empty() ? ChatMessage{Role::User, "A"}
                                   : ChatMessage{.role = Role::Tool, .text = "A", .tool = calls[0].name});
  // Unless the client has sent a thought back before, it may leave this one out.
  const auto has_thought = [](const ChatMessage& message) { return !message.thinking.empty(); };
  const bool may_drop_thought = has_thought(messages[reply]) && std::ranges::count_if(messages, has_thought) == 1;

  Prepared whole = before_last_message(turn);
  messages[reply].thinking.clear();
  Prepared without_thought = may_drop_thought ? before_last_message(turn) : Prepared();
  if (without_thought.prompt.tokens == whole.prompt.tokens) without_thought = {};
  for (Prepared* next : {&whole, &without_thought}) {
    if (!next->prompt.tokens.empty()) expect_(std::move(*next));
  }
}

Prepared Forecaster::before_last_message(const Request& request) {
  Prepared prepared = prompter_.prepare(request);
  spellings_.respell(request, prepared);
  const uint32_t length = prompter_.start_of_message(request, prepared, request.messages.size() - 1);
  Prompt& prompt = prepared.prompt;
  prompt.tokens.resize(length);
  std::erase_if(prompt.boundaries, [length](uint32_t boundary) { return boundary >= length; });
  return prepared;
}

}  // namespace ridge
