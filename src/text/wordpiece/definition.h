// A WordPiece tokenizer's description, in one form for GGUF and tokenizer.json.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "text/bpe/definition.h"

namespace ridge {

// What happens to text before it is cut into words.
struct WordNormaliser {
  bool cleans = true;  // drops invisible characters
  bool parts_ideographs = true;
  bool strips_accents = true;
  bool lowers = true;
};

struct WordPieceDefinition {
  struct Piece {
    std::string text;
    uint32_t id = 0;
  };

  std::vector<Piece> starts;  // of words
  std::vector<Piece> continuations;
  std::vector<AddedToken> added;
  std::vector<AddedToken> added_normalised;  // which are looked for in the normalised text
  WordNormaliser normaliser;
  uint32_t longest_word = 100;  // in characters; a longer one is unknown
  uint32_t unknown = 0;
  uint32_t opening = 0;    // [CLS]
  uint32_t separator = 0;  // [SEP]
};

// Whether the model's tokenizer, if it has one, should be WordPiece.
bool has_word_pieces(const Checkpoint& checkpoint);

// Throws InputError if the tokenizer is missing, damaged or of another kind.
WordPieceDefinition read_word_pieces(const Checkpoint& checkpoint);

}  // namespace ridge
