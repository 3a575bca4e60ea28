#pragma once

// Lets the delta rule keep only the accepted drafts.

#include <cstddef>
#include <map>
#include <vector>

#include "base/page_buffer.h"
#include "graph/backend.h"

namespace ridge {

struct Step;

// What the delta rules read in the last Pass::Verify, so that Pass::Keep can run the accepted rows through them again.
class Journal {
 public:
  Journal(const Plan& plan, const Capacity& capacity);

  static size_t bytes(const Plan& plan, const Capacity& capacity);

  void record(const DeltaNet& op, const Step& step) const;

  // Puts the kept rows back into the op's inputs, one after another, and returns their spans.
  std::vector<Span> restore(const DeltaNet& op, const Step& step) const;

 private:
  PageBuffer memory_;
  std::map<uint32_t, float*> rows_;  // by op
};

}  // namespace ridge
