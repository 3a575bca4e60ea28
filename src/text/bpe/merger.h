// The merge step of byte-pair encoding.

#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/bpe/vocabulary.h"

namespace ridge {

// Turns a piece into tokens: from single bytes or characters, it keeps joining the adjacent pair that ranks first,
// leftmost first. The vocabulary must outlive it.
class Merger {
 public:
  Merger(const BpeDefinition& definition, const Vocabulary& vocabulary);

  // Takes O(n log n). A byte that has no token is left out, as the tokenizers package leaves it.
  void merge(std::string_view piece, std::vector<uint32_t>& tokens) const;

 private:
  struct Rule {
    uint32_t left = kNoToken;
    uint32_t right = kNoToken;
    uint32_t rank = UINT32_MAX;
    uint32_t result = kNoToken;  // stays so in an empty slot
  };

  std::vector<Rule> listed_rules(const BpeDefinition& definition) const;
  std::vector<Rule> scored_rules(const BpeDefinition& definition) const;
  size_t slot_of(uint32_t left, uint32_t right) const;
  // Calls add(token) for each of the initial tokens, before any merge.
  template <class Add>
  void spell(std::string_view piece, Add add) const;

  const Vocabulary& vocabulary_;
  Alphabet alphabet_;
  std::vector<Rule> rules_;
};

}  // namespace ridge
