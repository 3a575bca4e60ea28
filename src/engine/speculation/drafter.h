#pragma once

// One reply's drafts and acceptance rates.

#include <cstdint>
#include <span>
#include <unordered_set>
#include <utility>
#include <vector>

#include "engine/speculation/lookup.h"
#include "engine/speculation/odds.h"
#include "engine/speculation/settings.h"
#include "graph/plan.h"

namespace ridge {

// The tokens that a proposer expects after a writer's.
struct Guess {
  std::vector<uint32_t> tokens;
  std::vector<float> confidences;  // one for each, from 0 to 1, if it has a way to tell
};

// What is known for guessing one reply's tokens, and how the guesses have fared.
class Drafter {
 public:
  // It starts from the odds that all replies share, and adds to them.
  Drafter(Odds& shared, const DraftColumns& columns);

  // Takes on what is new of the sequence and of the token after it. These rate lookup and the guesses, whether
  // they were verified or not.
  void follow(std::span<const uint32_t> read, uint32_t unread);

  bool has_match() const { return match_.length > 0; }
  std::vector<uint32_t> looked_up(uint32_t count) const { return lookup_.continuation(match_, count); }

  // Of so many drafts that the source has yet to make.
  Chances chances(DraftSource source, uint32_t count);
  // Of a guess that has confidences.
  Chances chances(const Guess& guess);
  // Keeps a guess at what follows, in place of the source's last.
  void expect(DraftSource source, Guess guess) { expected_[source] = {std::move(guess)}; }
  const Guess& guess(DraftSource source) const { return expected_[source].guess; }
  // For a source that has been idle: its next guess will count for much.
  void doubt(DraftSource source) { odds_.of(source, 0, 1).doubt(); }

  // The context's latest tokens that the draft head's fixed vocabulary lacks.
  std::span<const uint32_t> listed() const { return listed_; }

  std::vector<uint32_t> drafts;  // of the present pass
  DraftCounts counts;

 private:
  struct Expected {
    Guess guess;
    size_t next = 0;  // its token that is rated next
  };

  void append(uint32_t token);
  void rate(DraftSource source, uint32_t token);
  void list(uint32_t token);

  Odds& shared_;
  Odds odds_;
  const DraftColumns& columns_;
  Lookup lookup_;
  Lookup::Match match_;
  BySource<Expected> expected_;
  std::vector<uint32_t> listed_;
  std::unordered_set<uint32_t> is_listed_;
  size_t oldest_listed_ = 0;
};

}  // namespace ridge
