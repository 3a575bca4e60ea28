#include "engine/speculation/grouping.h"

#include <cmath>

namespace ridge {
namespace {

constexpr double kTrialShare = 0.03;
constexpr double kHalfLifeSeconds = 0.25;
// Of each reply in each way, before they are compared. A first step compiles and records, and drafts take a while.
constexpr uint64_t kFewestTokensEach = 16;

}  // namespace

bool Grouping::prefers_groups(size_t replies) {
  const Record& record = records_[replies];
  if (record.together.all_tokens < kFewestTokensEach * replies) return false;
  if (record.in_groups.all_tokens < kFewestTokensEach * replies) return true;
  return record.groups_are_faster() != (record.allowance > 0);
}

void Grouping::note(size_t replies, bool in_groups, uint64_t tokens, double seconds) {
  Record& record = records_[replies];
  record.allowance += in_groups == record.groups_are_faster() ? seconds * kTrialShare : -seconds;
  Pace& pace = in_groups ? record.in_groups : record.together;
  const double kept = std::exp2(-seconds / kHalfLifeSeconds);
  pace = {pace.tokens * kept + tokens, pace.seconds * kept + seconds, pace.all_tokens + tokens};
}

}  // namespace ridge
