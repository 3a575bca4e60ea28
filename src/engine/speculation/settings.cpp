#include "engine/speculation/settings.h"

#include "base/text_format.h"

namespace ridge {

std::string describe(const DraftCounts& counts) {
  return format_text("{} of {} drafts accepted, {:.2f} tokens a pass", counts.accepted(), counts.drafted(),
                     counts.tokens_per_pass());
}

}  // namespace ridge
