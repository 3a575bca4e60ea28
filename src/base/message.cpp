#include "base/message.h"

#include <charconv>

#include "base/text_format.h"

namespace ridge {

// The compiler has checked the pattern, so every brace is doubled or belongs to a field.
Message Message::vformat(std::string_view pattern, std::format_args arguments, std::span<const Part> parts) {
  Message message;
  size_t next_argument = 0;
  while (!pattern.empty()) {
    const bool doubled = pattern.starts_with("{{") || pattern.starts_with("}}");
    if (doubled || pattern[0] != '{') {
      if (pattern.starts_with("; ") && message.cause_end_ == std::string::npos)
        message.cause_end_ = message.text_.size();
      message.text_ += pattern[0];
      pattern.remove_prefix(doubled ? 2 : 1);
      continue;
    }

    // "{[index][:specification]}", whose specification may hold no field of its own.
    const std::string_view field = pattern.substr(1, pattern.find('}') - 1);
    pattern.remove_prefix(field.size() + 2);
    size_t index = next_argument++;
    const char* const end = std::to_address(field.end());
    const std::string_view specification(std::from_chars(std::to_address(field.begin()), end, index).ptr, end);
    if (const Part& given = parts[index]; given.setting != nullptr) {
      message += *given.setting;
    } else if (given.message != nullptr) {
      message += *given.message;
    } else {
      message.text_ += vformat_text(format_text("{{{}{}}}", index, specification), arguments);
    }
  }
  return message;
}

std::string Message::text(SettingNames names) const {
  std::string text;
  size_t copied = 0;
  for (const auto& [offset, setting] : mentions_) {
    text.append(text_, copied, offset - copied).append(names(setting));
    copied = offset;
  }
  return text.append(text_, copied);
}

Message Message::cause() const {
  Message cause(text_.substr(0, cause_end_));
  for (const Mention& mention : mentions_) {
    if (mention.offset <= cause_end_) cause.mentions_.push_back(mention);
  }
  return cause;
}

Message& Message::operator+=(const Message& more) {
  if (cause_end_ == std::string::npos && more.cause_end_ != std::string::npos)
    cause_end_ = text_.size() + more.cause_end_;
  for (const auto& [offset, setting] : more.mentions_) mentions_.push_back({text_.size() + offset, setting});
  text_ += more.text_;
  return *this;
}

}  // namespace ridge
