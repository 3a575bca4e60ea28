#include "graph/stages.h"

#include <algorithm>
#include <span>
#include <utility>

namespace ridge {
namespace {

bool parts_a_cache(const Plan& plan, uint32_t cut) {
  return std::ranges::any_of(std::span(plan.ops).subspan(cut), [cut](const Op& op) {
    const Attention* attention = attention_of(op);
    return attention != nullptr && attention->lender && *attention->lender < cut;
  });
}

}  // namespace

LoadOptions Stage::options(LoadOptions whole) const {
  for (auto& [op, choices] : std::exchange(whole.chosen_variants, {})) {
    if (op >= first_op && op - first_op < plan.ops.size()) whole.chosen_variants[op - first_op] = std::move(choices);
  }
  return whole;
}

uint32_t op_after_cut(const Plan& plan, uint32_t cut) {
  if (cut == 0) return 0;
  if (cut == kEndOfPlan) return plan.ops.size();
  for (; cut < plan.layers.size(); ++cut) {
    if (!parts_a_cache(plan, plan.layers[cut])) return plan.layers[cut];
  }
  return plan.end_of_layers();
}

Stage stage_between(const Plan& plan, uint32_t first_cut, uint32_t last_cut) {
  const uint32_t first = op_after_cut(plan, first_cut);
  const uint32_t end = op_after_cut(plan, last_cut);
  return {plan.subset([&](uint32_t op) { return op >= first && op < end; }), first};
}

uint32_t mixtures_between(const Plan& plan, uint32_t first_cut, uint32_t last_cut) {
  return std::count_if(plan.ops.begin() + op_after_cut(plan, first_cut),
                       plan.ops.begin() + op_after_cut(plan, last_cut),
                       [](const Op& op) { return std::holds_alternative<Mixture>(op); });
}

}  // namespace ridge
