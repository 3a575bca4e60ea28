#include "engine/thought_guard.h"

#include <utility>

namespace ridge {
namespace {

constexpr uint32_t kMostRedraws = 3;

}  // namespace

ThoughtGuard::ThoughtGuard(Tokenizer tokenizer, std::string ending)
    : tokenizer_(std::move(tokenizer)),
      closing_(tokenizer_.encode_continuation(MarkedText::trusted(std::move(ending)))) {}

// Barring the stop tokens beforehand would cost every accepted draft of a thought another pass on the device.
uint32_t ThoughtGuard::draw(Sampler& sampler, const Candidates& candidates, const Sampler::ReadLogits& read_logits,
                            const ReplyParser& parser) {
  uint32_t token = sampler.draw(candidates, read_logits);
  if (forced_.empty() && tokenizer_.is_stop(token)) {
    const bool is_early = !parser.may_end() || (has_closed_ && !parser.has_answer());
    if (is_early && ++redraws_ <= kMostRedraws) {
      return sampler.draw_other(tokenizer_.stop_tokens(), read_logits).value_or(token);
    }
    if (!parser.may_end()) close_thought();
  }
  if (!forced_.empty()) {
    token = forced_.front();
    forced_.pop_front();
  }
  return token;
}

void ThoughtGuard::close_thought() {
  if (std::exchange(has_closed_, true)) return;
  forced_.assign(closing_.begin(), closing_.end());
  redraws_ = 0;
}

}  // namespace ridge
