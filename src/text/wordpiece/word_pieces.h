// BERT's tokenizer.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/bpe/added_tokens.h"
#include "text/wordpiece/definition.h"

namespace ridge {

// Cuts text into words, and each word into the longest pieces that it starts with. It accepts any bytes, and any number
// of threads may use it at once.
class WordPieces {
 public:
  explicit WordPieces(WordPieceDefinition definition);
  WordPieces(const WordPieces&) = delete;

  // Adds no [CLS] or [SEP], and recognises control tokens only outside the user's text.
  std::vector<uint32_t> encode(const MarkedText& text) const;

  uint32_t opening() const { return definition_.opening; }
  uint32_t separator() const { return definition_.separator; }

 private:
  using Table = std::unordered_map<std::string_view, uint32_t>;

  std::string normalised(std::string_view text) const;
  void encode_words(std::string_view text, std::vector<uint32_t>& tokens) const;
  void encode_word(std::string_view word, std::vector<uint32_t>& tokens) const;

  WordPieceDefinition definition_;
  Table starts_;
  Table continuations_;
  size_t longest_piece_ = 0;  // in bytes
  AddedTokens added_;
  AddedTokens added_normalised_{{}};
};

}  // namespace ridge
