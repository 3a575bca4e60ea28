#include "lab/filler.h"

#include "base/text_format.h"
#include "lab/stepping.h"

namespace ridge {

std::vector<uint32_t> Filler::tokens(uint32_t count) {
  std::vector<uint32_t> result(count);
  for (uint32_t& token : result) token = random_() % engine_.vocabulary_size();
  return result;
}

Sequence& Filler::at_depth(uint32_t depth) {
  if (snapshot_ && snapshot_->length() > depth) snapshot_.reset();
  if (snapshot_) {
    sequence_.restore(*snapshot_);
  } else {
    sequence_.truncate(0);
  }
  if (sequence_.length() < depth) {
    snapshot_.reset();
    prefill(engine_, sequence_, tokens(depth - sequence_.length()), [&] {
      if (show_) show_(format_text("of depth {}", depth), static_cast<double>(sequence_.length()) / depth);
      return true;
    });
    snapshot_.emplace(sequence_.snapshot());
  }
  return sequence_;
}

void Filler::begin_test(std::string_view test, uint32_t depth, double share_finished) {
  at_depth(depth);
  if (show_) show_(format_text("of the tests; timing {} at depth {}", test, depth), share_finished);
}

}  // namespace ridge
