// Terms, the building blocks of a grammar, which are matched by derivatives.

#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/error.h"

namespace ridge::grammar {

// A set of byte strings. What may follow a byte is again a term, its Brzozowski derivative. So one term is the whole
// state of a match, and no separate stack is needed.
using Term = uint32_t;
using ByteSet = std::bitset<256>;

inline constexpr Term kNothing = 0;   // holds no string; every other term holds one, so a match has no dead ends
inline constexpr Term kEmpty = 1;     // holds only the empty string
inline constexpr Term kAnything = 3;  // holds every string

inline constexpr uint32_t kUnbounded = UINT32_MAX;

struct Count {
  uint32_t least = 0;
  uint32_t most = kUnbounded;

  bool holds(size_t count) const { return count >= least && count <= most; }
  bool operator==(const Count&) const = default;
};

// Work is counted in steps of some tens of nanoseconds, and not timed, so that a seed always gives the same reply.
inline constexpr uint64_t kMaxWork = 5'000'000;
inline constexpr uint64_t kBriefWork = 30'000;  // little enough for a thread that others wait for

class TooIntricate : public InputError {
 public:
  using InputError::InputError;
  TooIntricate() : InputError("the schema is too intricate to enforce; simplify it") {}
};

// Makes terms and owns them. Terms that are built alike are the same number. Anything here throws TooIntricate once
// the work or the memory passes its limit, and can be tried again after that.
class Terms {
 public:
  struct Step {
    Term rest = kNothing;
    ByteSet alike;  // other bytes that are known to have the same derivative
  };

  Terms();

  Term one_of(std::string_view bytes);
  Term range(uint8_t first, uint8_t last);
  Term text(std::string_view bytes);
  Term one_of_texts(std::vector<std::string> texts);
  Term sequence(Term first, Term second);
  Term sequence(std::initializer_list<Term> parts);
  Term choice(std::vector<Term> options);
  Term repeat(Term part, Count count = {});
  Term optional(Term part) { return choice({kEmpty, part}); }
  Term containing(Term part) { return sequence({kAnything, part, kAnything}); }
  // These two take only regular terms, which do not nest without end.
  Term both(Term first, Term second);
  Term except(Term kept, Term barred);
  // Like `except`, but for any terms. It may have dead ends, so use it only beside an option that continues further.
  Term unless(Term kept, Term barred) { return combine(Kind::Unless, kept, barred); }
  // A term that is made when a match first reaches it, which allows recursion and sets too large to spell out. The
  // caller vouches that it is not kNothing, and says whether it holds the empty string.
  Term later(std::function<Term()> make, bool may_end = false);

  bool may_end(Term term) const { return nodes_[term].may_end; }
  Step step(Term term, uint8_t byte);
  Term after(Term term, std::string_view bytes);
  // Work is limited from one call of this to the next.
  void renew_allowance(uint64_t steps = kMaxWork) { allowance_ = steps; }
  void spend(uint64_t steps = 1);
  size_t size() const { return nodes_.size(); }

 private:
  enum class Kind : uint8_t { Nothing, Empty, Bytes, Sequence, Choice, Repeat, Both, Except, Unless, Later };

  // Sequences and choices are lists: `first` is never of the same kind, and `second` is the rest.
  struct Key {
    Kind kind = Kind::Nothing;
    uint32_t first = 0;  // for Bytes and Later, an index
    Term second = kNothing;
    Count count;

    bool operator==(const Key&) const = default;
  };
  enum class Content : uint8_t { Unknown, Some, None };
  struct Node {
    Key key;
    bool may_end = false;
    Content content = Content::Unknown;
    uint32_t distance = 0;   // a guess at the length of its shortest string
    Term result = kNothing;  // of Later once made; of Choice, its derivative in the pass `pass`
    uint64_t pass = 0;
  };
  struct Pass;

  Term intern(const Key& key, bool may_end);
  size_t slot_of(const Key& key) const;
  void grow();
  Node node_for(const Key& key, bool may_end) const;
  Term trie(std::span<const std::string> sorted, size_t start);
  void join_counts(std::vector<Term>& options);
  Term byte_set(const ByteSet& bytes);
  Term combine(Kind kind, Term first, Term second);
  Term nothing_if_empty(Term term);
  Term derive(Term term, Pass& pass);
  Term derive_pair(Term term, Pass& pass);
  Term derive_sequence(Term term, Pass& pass);
  Term derive_choice(Term term, Pass& pass);
  Term made(Term later);

  std::vector<Node> nodes_;
  std::vector<Term> slots_;  // a flat hash table of the nodes, so that freeing millions takes no time
  std::vector<ByteSet> byte_sets_;
  std::unordered_map<ByteSet, Term> byte_terms_;
  std::vector<std::function<Term()>> makers_;
  uint64_t passes_ = 0;
  uint64_t allowance_ = kMaxWork;
};

}  // namespace ridge::grammar
