// Constrained decoding: the masks of tokens that keep a reply valid.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "text/reply/reply_rules.h"
#include "text/tokenizer.h"

namespace ridge {

class TokenIndex;

// Constrains one reply to its rules, token by token, including its thought. One thread may use it at a time. If a
// schema turns out too expensive, less of it is enforced. The methods throw InputError only if not even the next byte
// can be worked out, under a strict schema or an answer's. That ends only this reply.
class Grammar {
 public:
  virtual ~Grammar() = default;

  // The tokens that may come next, for Output::mask. There is at least one, and stop tokens are included once the reply
  // is complete. Valid until the next call of mask().
  virtual std::span<const uint32_t> mask() = 0;
  virtual bool allows(uint32_t token) = 0;
  // Returns false, and changes nothing, if the token is not allowed.
  virtual bool accept(uint32_t token) = 0;
  // The same, but it also makes the next mask, and returns false too if that would take more than a millisecond or so.
  virtual bool accept_if_quick(uint32_t token) = 0;

  // A guess at the tokens that come after `next`, or after those accepted: the text that the rules leave no choice in,
  // with the usual white space and spelling. It accepts nothing, and takes at most a millisecond or so.
  virtual std::vector<uint32_t> forced_tokens(std::optional<uint32_t> next) = 0;

  // The schemas' keywords that are not enforced.
  virtual std::set<std::string> passed_over() const = 0;
};

// Indexes a vocabulary, so make only one per model. Copies are cheap, and any number of threads may use one at once.
class GrammarCompiler {
 public:
  explicit GrammarCompiler(const Tokenizer& tokenizer);

  // Null if the rules allow any text. Throws InputError if a strict schema cannot be enforced, the answer's is
  // malformed or cannot be met, or a call is required without a tool. Other schemas are never refused.
  std::unique_ptr<Grammar> compile(const ReplyRules& rules) const;

 private:
  std::shared_ptr<const TokenIndex> index_;
};

}  // namespace ridge
