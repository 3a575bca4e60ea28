#include "runtime/reply.h"

#include <utility>

#include "runtime/generation.h"

namespace ridge {

Reply::Reply(std::shared_ptr<Generation> generation, OnEnd on_end)
    : generation_(std::move(generation)), on_end_(std::move(on_end)) {}

uint32_t Reply::prompt_tokens() const { return generation_->prompt_tokens(); }

uint32_t Reply::prompt_tokens_read() const { return generation_->prompt_tokens_read(); }

Update Reply::take(std::chrono::milliseconds patience) {
  Update update = generation_->take(patience);
  for (const ReplyEvent& event : update.events) add_to_message(event);
  if (update.outcome && on_end_) on_end_(*update.outcome, std::move(message_));
  return update;
}

void Reply::add_to_message(const ReplyEvent& event) {
  using Kind = ReplyEvent::Kind;
  if (event.kind == Kind::Thinking) message_.thinking += event.text;
  if (event.kind == Kind::Text) message_.text += event.text;
  if (event.kind == Kind::CallStart) call_name_ = event.text;
  if (event.kind == Kind::CallArguments) call_arguments_ += event.text;
  if (event.kind != Kind::CallEnd) return;
  const Json arguments = Json::parse_object(std::exchange(call_arguments_, {})).otherwise(Json::object());
  message_.calls.push_back({.name = call_name_, .arguments = arguments});
}

void Reply::cancel() { generation_->cancel(); }

}  // namespace ridge
