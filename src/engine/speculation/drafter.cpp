#include "engine/speculation/drafter.h"

#include <algorithm>
#include <utility>

namespace ridge {

Drafter::Drafter(Odds& shared, const DraftColumns& columns) : shared_(shared), odds_(shared), columns_(columns) {
  odds_.doubt();
}

void Drafter::follow(std::span<const uint32_t> read, uint32_t unread) {
  const bool is_prompt = lookup_.tokens().empty();
  for (size_t position = lookup_.tokens().size(); position <= read.size(); ++position) {
    append(position < read.size() ? read[position] : unread);
    if (!is_prompt || position == read.size()) match_ = lookup_.find();
  }
}

void Drafter::append(uint32_t token) {
  if (has_match()) {
    const bool hit = lookup_.tokens()[match_.next] == token;
    for (Odds* odds : {&odds_, &shared_}) odds->of(DraftSource::Lookup, match_.length, 1).add(hit);
  }
  for (const DraftSourceInfo& info : kDraftSources) rate(info.source, token);
  lookup_.append(token);
  if (columns_.listed > 0 && !std::ranges::binary_search(columns_.fixed, token)) list(token);
}

void Drafter::list(uint32_t token) {
  if (!is_listed_.insert(token).second) return;
  if (listed_.size() < columns_.listed) return listed_.push_back(token);
  is_listed_.erase(std::exchange(listed_[oldest_listed_], token));
  oldest_listed_ = (oldest_listed_ + 1) % listed_.size();
}

// What comes after a guess's first miss says nothing.
void Drafter::rate(DraftSource source, uint32_t token) {
  auto& [guess, next] = expected_[source];
  if (next >= guess.tokens.size()) return;
  const bool hit = guess.tokens[next] == token;
  for (Odds* odds : {&odds_, &shared_}) {
    odds->of(source, next, guess.tokens.size()).add(hit);
    if (!guess.confidences.empty()) odds->of_confidence(guess.confidences[next]).add(hit);
  }
  next = hit ? next + 1 : guess.tokens.size();
}

Chances Drafter::chances(DraftSource source, uint32_t count) {
  // Each accepted draft lengthens a match.
  const uint32_t first = source == DraftSource::Lookup ? match_.length : 0;
  Chances chances;
  for (uint32_t i = 0; i < count; ++i) {
    const HitRate& rate = odds_.of(source, first + i, count);
    // A block's later drafts are rated only after hits, so a drafter that never hits would stay promising.
    chances.push_back(source == DraftSource::Block && i > 0 && rate.is_prior() ? chances.back() : rate.value());
  }
  return chances;
}

Chances Drafter::chances(const Guess& guess) {
  Chances chances;
  for (const float confidence : guess.confidences) chances.push_back(odds_.of_confidence(confidence).value());
  return chances;
}

}  // namespace ridge
