#pragma once

// Keeps a grammar one token ahead, and moves slow work off the caller's thread.

#include <future>
#include <memory>

#include "text/grammar/grammar.h"

namespace ridge {

class MaskMaker {
 public:
  // Makes the first mask on this thread.
  explicit MaskMaker(std::unique_ptr<Grammar> grammar);

  // Takes a token that the mask allowed. It returns within about a millisecond.
  void accept(uint32_t token);
  // Whether mask() would return at once.
  bool is_ready() const;
  // Valid until the next token. Throws what the grammar threw.
  std::span<const uint32_t> mask();
  // As Grammar::forced_tokens. There are none until it is ready.
  std::vector<uint32_t> forced_tokens(std::optional<uint32_t> next) {
    return is_ready() ? grammar_->forced_tokens(next) : std::vector<uint32_t>();
  }
  // As of the last mask.
  const std::set<std::string>& passed_over() const { return passed_over_; }

 private:
  std::shared_ptr<Grammar> grammar_;  // the other thread's, while there is work
  std::future<std::span<const uint32_t>> work_;
  std::span<const uint32_t> mask_;
  std::set<std::string> passed_over_;
};

}  // namespace ridge
