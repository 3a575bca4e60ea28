// Computes which tokens a grammar allows next.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/terms.h"
#include "text/grammar/token_index.h"

namespace ridge::grammar {

// Makes token masks. It caches derivatives in a transition table, so that most bytes cost one look-up.
class Automaton {
 public:
  Automaton(Terms& terms, const TokenIndex& index) : terms_(terms), index_(index) { forget(); }

  // The tokens whose bytes may follow. Stop tokens are not among them.
  TokenMask tokens_after(Term term);
  // Those of them that are a single byte.
  TokenMask bytes_after(Term term);
  // What may follow the bytes.
  Term after(Term term, std::string_view bytes);
  // The first `most` of the bytes that may follow, whether or not the vocabulary has them. None if the text may end.
  std::string required_bytes(Term term, size_t most);

 private:
  using State = uint32_t;
  using Letters = std::bitset<TokenIndex::kBeyondAscii + 1>;
  static constexpr State kDead = 0;
  static constexpr State kUnknown = UINT32_MAX;

  // Where one plain character can lead.
  struct Spread {
    std::vector<State> states;
    Letters dying;   // those with a character that may not follow
    Letters living;  // those with one that may
  };

  void forget();
  State state_of(Term term);
  State start_at(Term term);
  State learn(State state, uint8_t byte);
  State next(State state, uint8_t byte) {
    const State known = table_[size_t{state} * 256 + byte];
    return known != kUnknown ? known : learn(state, byte);
  }
  const Spread& spread(State state);
  std::optional<uint32_t> longest_plain_token(State start, const Letters& letters);
  void walk(std::span<const TokenIndex::Node> trie, State start, TokenMask& mask);

  Terms& terms_;
  const TokenIndex& index_;
  std::vector<State> table_;  // 256 entries a state
  std::vector<Term> state_terms_;
  std::unordered_map<Term, State> states_;
  std::unordered_map<State, Spread> spreads_;
};

}  // namespace ridge::grammar
