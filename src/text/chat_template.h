// A model's chat template.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/local_time.h"
#include "text/chat_request.h"
#include "text/marked_text.h"
#include "text/tokenizer.h"

namespace ridge {

// Turns a conversation into a prompt with a Jinja template. Any number of threads may use one at once.
// A template that is malformed, raises an exception or passes a limit throws InputError.
class ChatTemplate {
 public:
  // The model's own template. Throws InputError if it has none.
  ChatTemplate(const Checkpoint& checkpoint, const Tokenizer& tokenizer);
  // Another template for a model.
  ChatTemplate(std::string_view source, const Tokenizer& tokenizer);
  // A template without a model: bos_token and eos_token are empty.
  explicit ChatTemplate(std::string_view source);

  // Base models have no template.
  static bool exists_in(const Checkpoint& checkpoint);

  // Throws InputError if the template would leave the user's message out of the prompt.
  void require_messages_shown() const;

  // Whether it may print the date or the time.
  bool reads_clock() const;
  // A copy whose clock shows this time, or without one the present.
  ChatTemplate at(std::optional<LocalTime> time) const;

  MarkedText render(const ChatRequest& request) const;
  std::vector<uint32_t> encode(const ChatRequest& request, const Tokenizer& tokenizer) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
  std::optional<LocalTime> time_;
};

}  // namespace ridge
