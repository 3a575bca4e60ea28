#pragma once

// The ways in which a completion of code ends sooner than other replies.

#include <cstdint>
#include <optional>
#include <string>

#include "measure/stopwatch.h"
#include "runtime/prompt/infill.h"

namespace ridge {

class CompletionEnd {
 public:
  // `fim` is given if the reply fills in a middle.
  CompletionEnd(LineLimits limits, std::optional<FimTokens> fim) : limits_(limits), fim_(fim) {}

  // Some models go on to another hole, or to a turn of a chat, where they should end the file.
  bool is_stop(uint32_t token, const Tokenizer& tokenizer) const {
    return fim_ && (fim_->contains(token) || tokenizer.is_control(token));
  }

  bool has_limits() const { return limits_.least_indent > 0 || limits_.seconds; }
  // Takes the text of each token, and returns the part that comes before a limit.
  std::string pass(std::string text);
  bool is_reached() const { return is_reached_; }

 private:
  LineLimits limits_;
  std::optional<FimTokens> fim_;
  std::optional<Stopwatch> since_first_token_;
  std::optional<uint32_t> indent_;  // while a line after the first holds nothing else
  bool is_reached_ = false;
};

}  // namespace ridge
