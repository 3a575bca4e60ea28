#include "engine/speculation/odds.h"

#include <bit>

#include "engine/speculation/lookup.h"

namespace ridge {

HitRate& Odds::of(DraftSource source, uint32_t index, uint32_t count) {
  if (source == DraftSource::Block) return block.at(std::bit_width(std::min(index, kMostDrafts)));
  if (source == DraftSource::Head) return head;
  if (source == DraftSource::Grammar) return index + 1 < count ? forced : last_forced;
  return lookup.at(std::bit_width(std::min(index, Lookup::kLongestMatch)) - 2);
}

// NaN counts as none.
HitRate& Odds::of_confidence(float confidence) {
  const float fifths = confidence > 0 ? std::min(confidence, 1.0F) * confident.size() : 0;
  return confident.at(std::min(static_cast<size_t>(fifths), confident.size() - 1));
}

void Odds::doubt() {
  for (Classes* classes : {&block, &confident, &lookup}) {
    for (HitRate& rate : *classes) rate.doubt();
  }
  for (HitRate* rate : {&head, &forced, &last_forced}) rate->doubt();
}

}  // namespace ridge
