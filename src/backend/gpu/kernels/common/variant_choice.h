#pragma once

// Settles which of an op's variants runs at each batch size.

#include <algorithm>
#include <span>
#include <vector>

#include "backend/gpu/device_features.h"
#include "graph/backend.h"

namespace ridge::gpu {

// What every op's variants start with.
struct Variant {
  VariantInfo info;
  uint32_t subgroup = 0;
};

template <class Kind>
std::vector<VariantInfo> infos_of(const std::vector<Kind>& variants) {
  std::vector<VariantInfo> infos(variants.size());
  std::ranges::transform(variants, infos.begin(), &Variant::info);
  return infos;
}

// A default: for up to `most_rows` rows, the first of these variants that is offered and eligible.
struct Preference {
  uint32_t most_rows = 0;
  std::vector<std::string_view> names;
};

struct VariantRange {
  uint32_t most_rows = 0;
  size_t offered = 0;  // index
};

// Settles forced, chosen and default variants, in that order, for widths up to `most_rows`.
std::vector<VariantRange> settle_variants(const Plan& plan, size_t op, const LoadOptions& options,
                                          std::span<const VariantInfo> offered, std::span<const Preference> defaults,
                                          uint32_t most_rows);

// The variants that one op runs, by width.
template <class Kind>
class VariantsByWidth {
 public:
  VariantsByWidth(const std::vector<Kind>& offered, std::span<const VariantRange> ranges) {
    for (const VariantRange& range : ranges) {
      limits_.push_back(range.most_rows);
      variants_.push_back(offered[range.offered]);
    }
  }

  const Kind& at(uint32_t rows) const {
    return variants_[std::lower_bound(limits_.begin(), limits_.end() - 1, rows) - limits_.begin()];
  }

  // The largest batch, of at most `rows`, whose variant meets the condition; 0 if there is none.
  template <class Condition>
  uint32_t most_rows_with(Condition condition, uint32_t rows) const {
    for (size_t i = variants_.size(); i-- > 0;) {
      if (condition(variants_[i])) return i + 1 == variants_.size() ? rows : std::min(limits_[i], rows);
    }
    return 0;
  }

  const std::vector<Kind>& all() const { return variants_; }

 private:
  std::vector<uint32_t> limits_;
  std::vector<Kind> variants_;
};

}  // namespace ridge::gpu
