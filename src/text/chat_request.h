// The input of a chat template.

#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace ridge {

namespace jinja {
class Dict;
class Value;
}  // namespace jinja

struct PlainMessage {
  std::string role;
  std::string content;
};

// A conversation, as the variables of a chat template. Its strings are marked as the user's.
class ChatRequest {
 public:
  // An OpenAI chat request. Its other fields, and those of `chat_template_kwargs`, become variables too.
  static ChatRequest from_json(std::string_view json);
  // The same, for a request whose strings are marked as the user's already.
  static ChatRequest from_value(const jinja::Value& request);
  static ChatRequest from_messages(std::span<const PlainMessage> messages);

  // Sets a variable such as enable_thinking, or add_generation_prompt, which starts as true.
  void set_flag(std::string_view name, bool value);

  const jinja::Dict& variables() const { return *variables_; }

 private:
  explicit ChatRequest(jinja::Dict variables);

  std::shared_ptr<const jinja::Dict> variables_;
};

}  // namespace ridge
