#include "tune/shapes.h"

#include <algorithm>

#include "base/text_format.h"
#include "graph/instruments.h"

namespace ridge {
namespace {

constexpr uint32_t kUsualRows = 2048;
constexpr double kAsFast = 1.01;

std::vector<std::string> eligible_variants(const Backend& backend, const Plan& plan, uint32_t op, Precision precision) {
  std::vector<std::string> names;
  for (VariantInfo& variant : backend.variants(plan.ops[op])) {
    if (is_eligible(variant, plan, op, precision)) names.push_back(std::move(variant.name));
  }
  return names;
}

bool has_int4_variant(const Backend& backend, const Op& op) {
  return std::ranges::count(backend.variants(op), Precision::Int4, &VariantInfo::precision) > 0;
}

}  // namespace

bool in_head(const Plan& plan, const TunedShape& shape) { return shape.group[0] >= plan.trunk().size(); }

bool has_spare_memory(Backend& backend, const Plan& plan, LoadOptions options) {
  options.capacity.rows = kUsualRows;
  options.forced_variants.clear();
  const uint64_t need = backend.memory_need(plan, options).total();
  const uint64_t wanted = backend.instruments()->memory_wanted(plan, options);
  return wanted == need || options.memory_limit >= need + (wanted - need) / 10 * 9;
}

Shapes find_shapes(const Backend& backend, const Plan& plan, Precision precision, bool spare_memory) {
  const bool rounds_weights = is_eligible({.precision = Precision::Fast, .rounds_weights = true}, plan, 0, precision);
  const size_t trunk_ops = plan.trunk().size();
  Shapes shapes;
  for (uint32_t i = 0; i < plan.ops.size(); ++i) {
    const Op& op = plan.ops[i];
    const auto* project = std::get_if<Project>(&op);
    if (project == nullptr && attention_of(op) == nullptr && !std::holds_alternative<DeltaNet>(op) &&
        !std::holds_alternative<Mixture>(op)) {
      continue;
    }
    if (const Attention* attention = attention_of(op); attention != nullptr && !attention->has_queries()) continue;
    std::string key = format_text("{} {}", op_name(op), op_shape(op));
    if (project != nullptr && project->norm) key += ", normed";
    if (precision == Precision::Exact) key += ", exact";
    if (i >= trunk_ops) {
      key += ", head";
    } else if (project != nullptr) {
      key += std::string(rounds_weights ? ", may round weights" : "") + (spare_memory ? "" : ", tight memory");
      if (precision == Precision::Int4 && has_int4_variant(backend, op)) key += ", int4";
    }
    TunedShape& shape = shapes[key];
    if (shape.group.empty()) shape.variants = eligible_variants(backend, plan, i, precision);
    shape.group.push_back(i);
  }
  return shapes;
}

bool covers(const Record& record, const std::string& key, const TunedShape& shape) {
  const auto found = record.shapes.find(key);
  if (found == record.shapes.end() || found->second.choices.empty()) return false;
  const ShapeResult& result = found->second;
  return std::ranges::equal(result.variants, shape.variants, {}, &VariantResult::name) &&
         std::ranges::none_of(result.choices, [&](const VariantChoice& choice) {
           return record.fatal.contains(result.op + "=" + choice.variant);
         });
}

std::optional<uint32_t> best_prefill_batch(const Plan& plan, const Shapes& shapes, const Record& record) {
  struct Total {
    size_t shapes = 0;
    double seconds_per_token = 0;
  };
  std::map<uint32_t, Total> totals;
  size_t trunk_shapes = 0;
  for (const auto& [key, shape] : shapes) {
    if (in_head(plan, shape)) continue;
    if (!covers(record, key, shape)) return {};
    ++trunk_shapes;
    const ShapeResult& result = record.shapes.at(key);
    for (const VariantChoice& choice : result.choices) {
      ++totals[choice.most_rows].shapes;
      totals[choice.most_rows].seconds_per_token +=
          shape.group.size() * result.chosen_seconds(choice) / choice.most_rows;
    }
  }
  std::erase_if(totals, [&](const auto& total) {
    return total.first < kSmallestPrefillBatch || total.second.shapes < trunk_shapes;
  });
  if (totals.empty()) return {};
  const auto seconds_of = [](const auto& total) { return total.second.seconds_per_token; };
  const double least = seconds_of(*std::ranges::min_element(totals, {}, seconds_of));
  return std::ranges::find_if(totals, [&](const auto& total) { return seconds_of(total) <= least * kAsFast; })->first;
}

}  // namespace ridge
