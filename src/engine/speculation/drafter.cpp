#include "engine/speculation/drafter.h"

#include <algorithm>
#include <utility>

namespace ridge {

Drafter::Drafter(Odds& shared, const DraftColumns& columns) : shared_(shared), odds_(shared), columns_(columns) {
  odds_.head.doubt();
  for (HitRate& rate : odds_.lookup) rate.doubt();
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
    for (Odds* odds : {&odds_, &shared_}) odds->lookup[Odds::lookup_class(match_.length)].add(hit);
  }
  lookup_.append(token);
  if (columns_.listed > 0 && !std::ranges::binary_search(columns_.fixed, token)) list(token);
}

void Drafter::list(uint32_t token) {
  if (!is_listed_.insert(token).second) return;
  if (listed_.size() < columns_.listed) return listed_.push_back(token);
  is_listed_.erase(std::exchange(listed_[oldest_listed_], token));
  oldest_listed_ = (oldest_listed_ + 1) % listed_.size();
}

uint32_t Drafter::token_in(uint32_t column) const {
  const std::vector<uint32_t>& fixed = columns_.fixed;
  if (fixed.empty()) return column;
  return column < fixed.size() ? fixed[column] : listed_[column - fixed.size()];
}

double Drafter::expected(DraftSource source, uint32_t count) const {
  if (source == DraftSource::Lookup && !has_match()) return 0;
  double chance = 1;
  double sum = 0;
  for (uint32_t i = 0; i < count; ++i) {
    // Each accepted draft lengthens the match.
    chance *= (source == DraftSource::Head ? odds_.head : odds_.lookup[Odds::lookup_class(match_.length + i)]).value();
    sum += chance;
  }
  return sum;
}

void Drafter::rate_head(bool hit) {
  odds_.head.add(hit);
  shared_.head.add(hit);
}

}  // namespace ridge
