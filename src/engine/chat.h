#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/conversation.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace ridge {

struct Reply {
  std::string text;
  std::vector<uint32_t> tokens;
  TurnReport report;
};

// Runs a turn, whose stop tokens, `on_token` and `draw` it supplies. `on_text` gets the whole characters that each
// token completes, and cancels the turn by returning false.
Reply reply_in_text(Conversation& conversation, const Tokenizer& tokenizer, Turn turn,
                    const std::function<bool(std::string_view)>& on_text);

// The same text as `prompt`, but in `known`'s tokens as far as the two texts agree. A model may write a word in other
// pieces than the tokenizer would, and everything after that word would then be read again.
std::vector<uint32_t> respell(std::span<const uint32_t> prompt, std::span<const uint32_t> known,
                              const Tokenizer& tokenizer);

// The messages of a chat, and the prompts that they become.
class Chat {
 public:
  Chat(Tokenizer tokenizer, ChatTemplate chat_template, const std::optional<std::string>& system,
       std::optional<bool> thinking);

  // The prompt that asks for a reply to one more message.
  std::vector<uint32_t> prompt(const std::string& message) const;

  // How the reply to such a prompt starts, and whether a thought is expected there.
  ReplyRules rules(std::span<const uint32_t> prompt) const;
  bool thinks(std::span<const uint32_t> prompt) const;
  bool can_think() const { return format_.thinks; }

  // How many tokens of that prompt the next one will repeat, whatever the reply.
  uint32_t stable_length(const std::string& message, std::span<const uint32_t> prompt) const;

  void add(const std::string& message, std::span<const uint32_t> prompt, const Reply& reply);

 private:
  std::vector<uint32_t> encode_with(std::initializer_list<ChatMessage> more) const;

  Tokenizer tokenizer_;
  ChatTemplate template_;
  ReplyFormat format_;
  std::optional<bool> thinking_;
  std::vector<ChatMessage> messages_;
  std::vector<uint32_t> tokens_;  // of the last prompt and its reply
};

}  // namespace ridge
