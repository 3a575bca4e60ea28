#pragma once

// Prompt lookup: drafts copied from earlier in the context.

#include <cstdint>
#include <span>
#include <vector>

namespace ridge {

// Finds where a text has already said what it ends with.
class Lookup {
 public:
  static constexpr uint32_t kShortestMatch = 2;
  static constexpr uint32_t kLongestMatch = 32;  // longer ones count as this

  struct Match {
    uint32_t length = 0;  // 0 if there is none
    uint32_t next = 0;    // the position of the token that followed it
  };

  std::span<const uint32_t> tokens() const { return tokens_; }
  void append(uint32_t token);

  // The longest match of the text's end; of equals, the one that the last call's leads to, or else the latest.
  Match find();

  // What would follow if the text went on as it did after the match.
  std::vector<uint32_t> continuation(Match match, uint32_t count) const;

 private:
  uint32_t bucket(uint32_t end) const;
  uint32_t match_length(uint32_t end) const;

  std::vector<uint32_t> tokens_;
  // Chains of the positions that follow pairs of tokens with one hash, the latest first. 0 ends a chain.
  std::vector<uint32_t> latest_;
  std::vector<uint32_t> earlier_;
  uint32_t distance_ = 0;  // of the last match
};

}  // namespace ridge
