#include "engine/speculation/settings.h"

#include "base/text_format.h"

namespace ridge {

uint64_t DraftCounts::drafted() const {
  uint64_t sum = 0;
  for (const Tally& tally : tallies.values) sum += tally.drafted;
  return sum;
}

uint64_t DraftCounts::accepted() const {
  uint64_t sum = 0;
  for (const Tally& tally : tallies.values) sum += tally.accepted;
  return sum;
}

DraftCounts& DraftCounts::operator+=(const DraftCounts& more) {
  passes += more.passes;
  verifications += more.verifications;
  for (const DraftSourceInfo& info : kDraftSources) {
    tallies[info.source].drafted += more.tallies[info.source].drafted;
    tallies[info.source].accepted += more.tallies[info.source].accepted;
  }
  plain_seconds += more.plain_seconds;
  verify_seconds += more.verify_seconds;
  draft_seconds += more.draft_seconds;
  return *this;
}

std::string describe(const DraftCounts& counts) {
  return format_text("{} of {} drafts accepted, {:.2f} tokens a pass", counts.accepted(), counts.drafted(),
                     counts.tokens_per_pass());
}

}  // namespace ridge
