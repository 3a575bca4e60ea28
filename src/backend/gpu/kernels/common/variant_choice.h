#pragma once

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

// Collects list(features), and then the same for 64 lanes, where the device offers them, under names that end in _w64.
template <class List>
auto for_each_subgroup_size(const Features& features, List list) {
  auto all = list(features);
  for (Variant& variant : all) variant.subgroup = features.subgroup;
  if (features.wide_subgroup == 0) return all;
  Features wide = features;
  wide.subgroup = features.wide_subgroup;
  wide.layouts = {};
  for (auto& variant : list(wide)) {
    variant.info.name += "_w64";
    variant.subgroup = wide.subgroup;
    all.push_back(std::move(variant));
  }
  return all;
}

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

  const std::vector<Kind>& all() const { return variants_; }

 private:
  std::vector<uint32_t> limits_;
  std::vector<Kind> variants_;
};

}  // namespace ridge::gpu
