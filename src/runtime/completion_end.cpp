#include "runtime/completion_end.h"

namespace ridge {

std::string CompletionEnd::pass(std::string text) {
  if (!has_limits()) return text;
  if (is_reached_) return "";
  if (!since_first_token_) since_first_token_.emplace();
  for (size_t i = 0; i < text.size(); ++i) {
    if (indent_ && (text[i] == ' ' || text[i] == '\t')) {
      ++*indent_;
    } else if (indent_ && *indent_ < limits_.least_indent) {
      is_reached_ = true;
      return text.erase(i);
    } else {
      indent_ = text[i] == '\n' ? std::optional<uint32_t>(0) : std::nullopt;
    }
  }
  is_reached_ =
      limits_.seconds && since_first_token_->seconds() > *limits_.seconds && text.find('\n') != std::string::npos;
  return text;
}

}  // namespace ridge
