#pragma once

// Puts earlier replies back into a prompt in the tokens that the model wrote them in.

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "runtime/prompt/prompter.h"
#include "runtime/prompt/spelling_store.h"

namespace ridge {

// A reply comes back from the client as text and calls, which the template and the tokenizer spell in their own way.
// Where the model spelt it in another, the prompt would leave the cached tokens inside the reply, and a recurrent model
// would read the whole reply again. Any number of threads may use this at once.
class Spellings {
 public:
  // Where a reply will stand: a spelling that holds only the end of its prompt so far. Nothing after token ids.
  using Opening = std::optional<Spelling>;

  Spellings(Tokenizer tokenizer, SpellingFile file) : tokenizer_(std::move(tokenizer)), store_(std::move(file)) {}

  // Rewrites each reply in the prompt that the model gave after the very same tokens, to a client with the same salt,
  // and that has not been edited. A prompt of token ids is left alone, and so is an editor's.
  Opening respell(const Request& request, Prepared& prepared);

  // `reply` is without its stop token.
  void remember(Opening opening, std::span<const uint32_t> reply);

  SpellingStore& store() { return store_; }

 private:
  using Tokens = std::span<const uint32_t>;
  struct Replacement {
    size_t replaced = 0;  // tokens of the prompt
    std::vector<uint32_t> tokens;
  };

  std::optional<Replacement> whole_reply(std::span<const SpellingStore::Found> known, Tokens shown, ReplyRules& rules);
  std::optional<Replacement> start_of_text(std::span<const SpellingStore::Found> known, Tokens shown);

  Tokenizer tokenizer_;
  SpellingStore store_;
};

}  // namespace ridge
