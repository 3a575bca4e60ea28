#include "engine/speculation/draft_request.h"

#include <algorithm>
#include <vector>

namespace ridge {
namespace {

// So that a batch has room for those of all its outputs. Tokenizers list the most frequent tokens first.
constexpr size_t kMostDraftAdjustments = kMaxAdjustments / kMaxVerifiedRows;

// The adjustments come by rising token. Those of tokens without a column are dropped.
std::vector<Adjustment> by_column(std::span<const Adjustment> adjustments, std::span<const uint32_t> fixed,
                                  std::span<const uint32_t> listed) {
  std::vector<Adjustment> moved;
  if (adjustments.empty()) return moved;
  const auto add = [&](Adjustment change, size_t column) { moved.emplace_back(change).token = column; };
  for (const Adjustment& change : adjustments) {
    const auto found = std::ranges::lower_bound(fixed, change.token);
    if (found != fixed.end() && *found == change.token) add(change, found - fixed.begin());
  }
  for (size_t i = 0; i < listed.size(); ++i) {
    const auto found = std::ranges::lower_bound(adjustments, listed[i], {}, &Adjustment::token);
    if (found != adjustments.end() && found->token == listed[i]) add(*found, fixed.size() + i);
  }
  return moved;
}

}  // namespace

Output draft_request(const Sampler* sampler, uint32_t count, const DraftColumns& columns, uint32_t width,
                     std::span<const uint32_t> listed) {
  Output output = sampler != nullptr ? sampler->draft_request(count) : Output{.drafting = {.count = count}};
  output.listed = listed;
  if (!columns.fixed.empty()) {
    width = columns.fixed.size() + listed.size();
    output.adjustments = by_column(output.adjustments, columns.fixed, listed);
  }
  output.candidates = std::min(output.candidates, width);
  std::erase_if(output.adjustments, [&](const Adjustment& change) { return change.token >= width; });
  output.adjustments.resize(std::min(output.adjustments.size(), kMostDraftAdjustments));
  return output;
}

}  // namespace ridge
