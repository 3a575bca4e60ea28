#include "engine/forced_variants.h"

#include <set>

#include "base/error.h"
#include "base/setting.h"

namespace ridge {
namespace {

std::string joined(const std::set<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return text;
}

}  // namespace

void check_forced_variant(const Backend& backend, const Plan& plan, const std::string& name,
                          const std::string& variant) {
  std::set<std::string> ops;
  std::set<std::string> variants;
  for (const Op& op : plan.ops) {
    ops.emplace(op_name(op));
    if (op_name(op) != name) continue;
    for (VariantInfo& offered : backend.variants(op)) variants.insert(std::move(offered.name));
  }
  if (!ops.contains(name))
    throw InputError("this model has no op named '{}'; give {} one of {}", name, Setting::Kernel, joined(ops));
  if (!variants.contains(variant)) {
    throw InputError("{} has no variant '{}' on {}; choose from {}", name, variant, backend.device().name,
                     joined(variants));
  }
}

}  // namespace ridge
