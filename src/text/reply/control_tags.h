// Whether a model's own message tags can be told from quoted ones.

#pragma once

#include "text/reply/reply_rules.h"
#include "text/tokenizer.h"

namespace ridge {

// If so, the same bytes in ordinary tokens are only text.
inline bool has_control_tags(const ReplyRules& rules, const Tokenizer& tokenizer) {
  const auto is_control = [&](std::string_view tag) {
    const std::optional<uint32_t> token = tokenizer.find(tag);
    return token && tokenizer.is_control(*token);
  };
  return rules.messages != nullptr && is_control(rules.messages->closing) && is_control(kMessageBody);
}

}  // namespace ridge
