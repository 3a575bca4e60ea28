// An index of the vocabulary, for grammars.

#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace ridge {

using TokenMask = std::vector<uint32_t>;

// A vocabulary arranged for making masks. Nearly all tokens are "plain": a few whole characters, none of which can end
// a string or start a tag or code. In free text the plain tokens are allowed all at once, and only the others are tried
// one by one.
class TokenIndex {
 public:
  static constexpr uint32_t kLongestPlain = 24;  // in characters
  static constexpr uint32_t kBeyondAscii = 128;  // the letter that stands for all other characters
  static constexpr uint32_t kNone = UINT32_MAX;

  // A trie in depth-first order.
  struct Node {
    uint32_t token = kNone;
    uint32_t end = 0;  // of its descendants
    uint32_t depth : 24 = 0;
    uint32_t byte : 8 = 0;
  };

  explicit TokenIndex(const Tokenizer& tokenizer);

  static constexpr bool is_plain(char32_t code) {
    return code >= ' ' && code != '"' && code != '\\' && code != '<' && code != '>' && code != '`' && code != '~';
  }

  const Tokenizer& tokenizer() const { return tokenizer_; }
  // False for control tokens other than a reply's own tags.
  bool is_text(uint32_t token) const;
  size_t longest() const { return longest_; }

  struct Start {
    uint32_t token = kNone;  // the longest that the text starts with
    bool may_go_on = false;  // some token starts with the whole text, and is longer
  };
  Start start_of(std::string_view text) const;

  const TokenMask& plain_up_to(uint32_t characters) const { return plain_up_to_[characters]; }
  const TokenMask& plain_with(uint32_t letter) const { return plain_with_[letter]; }
  std::span<const Node> plain_trie() const { return plain_trie_; }
  std::span<const Node> other_trie() const { return other_trie_; }

 private:
  Tokenizer tokenizer_;
  size_t longest_ = 0;  // in bytes
  std::vector<TokenMask> plain_up_to_;
  std::vector<TokenMask> plain_with_;
  std::vector<Node> plain_trie_;
  std::vector<Node> other_trie_;
};

inline void allow(TokenMask& mask, uint32_t token) { mask[token / 32] |= 1U << token % 32; }

}  // namespace ridge
