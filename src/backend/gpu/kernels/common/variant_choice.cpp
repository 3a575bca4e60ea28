#include "backend/gpu/kernels/common/variant_choice.h"

#include "base/error.h"
#include "base/setting.h"

namespace ridge::gpu {

std::vector<VariantRange> settle_variants(const Plan& plan, size_t op, const LoadOptions& options,
                                          std::span<const VariantInfo> offered, std::span<const Preference> defaults,
                                          uint32_t most_rows) {
  const auto find = [&](std::string_view name) -> size_t {
    return std::ranges::find(offered, name, &VariantInfo::name) - offered.begin();
  };
  const auto usable = [&](std::string_view name) {
    return find(name) < offered.size() && is_eligible(offered[find(name)], plan, op, options.precision);
  };
  // Empty unless every width has a usable variant.
  const auto settle = [&](std::span<const Preference> preferences) -> std::vector<VariantRange> {
    std::vector<VariantRange> ranges;
    for (const Preference& preference : preferences) {
      const auto name = std::ranges::find_if(preference.names, usable);
      if (name == preference.names.end()) return {};
      ranges.push_back({preference.most_rows, find(*name)});
      if (preference.most_rows >= most_rows) break;
    }
    return ranges;
  };

  const std::string_view name = op_name(plan.ops[op]);
  if (const auto forced = options.forced_variants.find(name); forced != options.forced_variants.end()) {
    const size_t index = find(forced->second);
    const bool head = op >= plan.trunk().size();
    const auto coarse = [](const VariantInfo& info) {
      return info.rounds_weights || info.precision == Precision::Int4;
    };
    if (index < offered.size() && !(head && coarse(offered[index]))) return {{most_rows, index}};
  }
  if (const auto chosen = options.chosen_variants.find(op); chosen != options.chosen_variants.end()) {
    std::vector<Preference> choices;
    for (const VariantChoice& choice : chosen->second) choices.push_back({choice.most_rows, {choice.variant}});
    if (std::vector<VariantRange> ranges = settle(choices); !ranges.empty()) return ranges;
  }
  std::vector<VariantRange> ranges = settle(defaults);
  if (ranges.empty()) throw Error("this GPU has no kernel for the op {}; use {} cpu", name, Setting::Device);
  return ranges;
}

}  // namespace ridge::gpu
