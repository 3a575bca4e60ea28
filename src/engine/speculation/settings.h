#pragma once

// The settings and counters of speculative decoding.

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "graph/batch.h"

namespace ridge {

inline constexpr uint32_t kMostDrafts = 15;

// How many tokens to guess before each pass of the model.
struct Speculation {
  uint32_t drafts = 0;  // 0 is off
  bool adapts = false;  // takes fewer, or none, as what it has measured suggests

  static constexpr Speculation automatic() { return {kMostDrafts, true}; }

  // What Capacity::verified_rows should be.
  uint32_t rows(uint32_t sequences = 1) const {
    return drafts == 0 ? 0 : std::min(sequences * (drafts + 1), kMaxVerifiedRows);
  }
};

enum class DraftSource { Block, Head, Grammar, Lookup };

struct DraftSourceInfo {
  DraftSource source;
  std::string_view name;  // in JSON and metrics
  std::string_view phrase;
};

inline constexpr auto kDraftSources = std::to_array<DraftSourceInfo>({
    {DraftSource::Block, "drafter", "the drafter"},
    {DraftSource::Head, "mtp", "the MTP head"},
    {DraftSource::Grammar, "grammar", "the grammar"},
    {DraftSource::Lookup, "lookup", "prompt lookup"},
});

template <class T>
struct BySource {
  std::array<T, kDraftSources.size()> values{};

  T& operator[](DraftSource source) { return values.at(static_cast<size_t>(source)); }
  const T& operator[](DraftSource source) const { return values.at(static_cast<size_t>(source)); }
};

// What became of the passes that wrote one reply or several.
struct DraftCounts {
  struct Tally {
    uint64_t drafted = 0;
    uint64_t accepted = 0;
  };

  uint64_t passes = 0;
  uint64_t verifications = 0;  // passes that checked drafts
  BySource<Tally> tallies;
  double plain_seconds = 0;  // of the other passes
  double verify_seconds = 0;
  double draft_seconds = 0;

  uint64_t drafted() const;
  uint64_t accepted() const;
  double acceptance() const { return static_cast<double>(accepted()) / std::max<uint64_t>(drafted(), 1); }
  double tokens_per_pass() const { return 1 + static_cast<double>(accepted()) / std::max<uint64_t>(passes, 1); }

  DraftCounts& operator+=(const DraftCounts& more);
};

// "37 of 50 drafts accepted, 2.31 tokens a pass"
std::string describe(const DraftCounts& counts);

}  // namespace ridge
