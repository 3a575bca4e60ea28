// The step of tokenizing that cuts out special tokens.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/bpe/definition.h"
#include "text/marked_text.h"

namespace ridge {

// Finds added tokens in text: the leftmost, and of those the longest.
class AddedTokens {
 public:
  struct Match {
    size_t begin;
    size_t end;
    uint32_t id;
  };

  explicit AddedTokens(std::vector<AddedToken> tokens);

  std::optional<uint32_t> find(std::string_view text) const;
  // Skips a control token if the user wrote any of its bytes.
  std::optional<Match> next_match(const MarkedText& text, size_t from) const;

 private:
  const AddedToken* longest_at(const MarkedText& text, size_t begin) const;

  std::vector<AddedToken> tokens_;  // sorted by text, so that those with a common start are neighbours
  std::array<bool, 256> is_first_byte_{};
};

}  // namespace ridge
