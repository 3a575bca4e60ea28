#include "runtime/reply.h"

#include <utility>

#include "runtime/generation.h"

namespace ridge {

Reply::Reply(std::shared_ptr<Generation> generation, std::function<void(const Outcome&)> on_end)
    : generation_(std::move(generation)), on_end_(std::move(on_end)) {}

uint32_t Reply::prompt_tokens() const { return generation_->prompt_tokens(); }

uint32_t Reply::prompt_tokens_read() const { return generation_->prompt_tokens_read(); }

Update Reply::take(std::chrono::milliseconds patience) {
  Update update = generation_->take(patience);
  if (update.outcome && on_end_) on_end_(*update.outcome);
  return update;
}

void Reply::cancel() { generation_->cancel(); }

}  // namespace ridge
