#pragma once

// One reply's drafts and acceptance rates.

#include <cstdint>
#include <span>
#include <unordered_set>
#include <vector>

#include "engine/speculation/lookup.h"
#include "engine/speculation/odds.h"
#include "engine/speculation/settings.h"
#include "graph/plan.h"

namespace ridge {

enum class DraftSource { Lookup, Head };

// What is known for guessing one reply's tokens, and how the guesses have fared.
class Drafter {
 public:
  // It starts from the odds that all replies share, and adds to them.
  Drafter(Odds& shared, const DraftColumns& columns);

  // Takes on what is new of the sequence and of the token after it. Lookup is rated on each token of the reply,
  // whether it drafted or not.
  void follow(std::span<const uint32_t> read, uint32_t unread);

  bool has_match() const { return match_.length > 0; }
  std::vector<uint32_t> looked_up(uint32_t count) const { return lookup_.continuation(match_, count); }

  // How many of so many drafts should be accepted.
  double expected(DraftSource source, uint32_t count) const;
  void rate_head(bool hit);

  // The context's latest tokens that the draft head's fixed vocabulary lacks.
  std::span<const uint32_t> listed() const { return listed_; }
  // The token that this column of the draft head's logits stands for.
  uint32_t token_in(uint32_t column) const;

  std::vector<uint32_t> drafts;  // of the present pass
  DraftCounts counts;

 private:
  void append(uint32_t token);
  void list(uint32_t token);

  Odds& shared_;
  Odds odds_;
  const DraftColumns& columns_;
  Lookup lookup_;
  Lookup::Match match_;
  std::vector<uint32_t> listed_;
  std::unordered_set<uint32_t> is_listed_;
  size_t oldest_listed_ = 0;
};

}  // namespace ridge
