#pragma once

// Measured times of draft and verification passes, for choosing how many tokens to draft.

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "engine/speculation/settings.h"

namespace ridge {

// What passes have lately taken on this device, in seconds.
class Costs {
 public:
  // Starts a step. What follows is about this many sequences, with this many tokens behind them in all.
  void focus(uint32_t sequences, uint64_t depth);

  // A pass with no drafts is a plain one.
  void add_pass(uint32_t drafts, double seconds) { passes()[drafts].add(seconds); }
  // One pass of a proposer, for so many of the sequences.
  void add_draft(DraftSource source, uint32_t sequences, double seconds) {
    situations_[situation_].drafts[source][sequences].add(seconds);
  }

  // Nothing can be estimated before a plain pass has been measured. What has not been measured is guessed on the low
  // side, so that it gets tried.
  bool knows_plain() const;
  double pass(uint32_t drafts) const;
  double draft(DraftSource source, uint32_t sequences) const;

 private:
  // The least of the latest few, since a first use compiles and records, and any use may be held up.
  class Timing {
   public:
    void add(double seconds);
    std::optional<double> seconds() const;

   private:
    std::array<double, 4> latest_{};
    uint32_t count_ = 0;
  };

  struct Situation {
    std::map<uint32_t, Timing> passes;            // by drafts
    BySource<std::map<uint32_t, Timing>> drafts;  // by sequences
  };

  std::map<uint32_t, Timing>& passes() { return situations_[situation_].passes; }

  std::pair<uint32_t, uint32_t> situation_;  // the sequences, and the class of their depth
  std::map<std::pair<uint32_t, uint32_t>, Situation> situations_;
  uint32_t steps_ = 0;
};

}  // namespace ridge
