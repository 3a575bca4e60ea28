#include "tune/shapes.h"

#include <algorithm>

#include "base/text_format.h"

namespace ridge {
namespace {

constexpr uint32_t kUsualRows = 2048;
constexpr uint32_t kNarrowestChunk = 256;
constexpr double kAsFast = 1.01;
constexpr uint32_t kWidestWithOwnKernels = 16;
constexpr double kFinalistMargin = 1.3;
constexpr double kTie = 1.03;
constexpr double kCliff = 3;

std::vector<std::string> eligible_variants(const Backend& backend, const Plan& plan, uint32_t op, Precision precision) {
  std::vector<std::string> names;
  for (VariantInfo& variant : backend.variants(plan.ops[op])) {
    if (is_eligible(variant, plan, op, precision)) names.push_back(std::move(variant.name));
  }
  return names;
}

bool in_head(const Plan& plan, const TunedShape& shape) { return shape.group[0] >= plan.trunk().size(); }

bool adds(const Plan& plan, const TunedShape& shape) {
  return std::get<Project>(plan.ops[shape.group[0]]).epilogue == Epilogue::Add;
}

// How far behind the heat's winner a finalist may be. Each costs compiling, so few widths can afford many.
double finalist_margin(uint32_t rows) {
  if (rows == 1 || rows >= kNarrowestChunk) return kFinalistMargin;
  // Of two tiles that tie on the heaviest shape, the smaller can be a quarter faster on a lighter one.
  return rows > kWidestWithOwnKernels ? kTie : 1;
}

void add_finalists(const ShapeResult& heat, uint32_t rows, const TunedShape& shape, uint32_t finalists,
                   Shortlist& shortlist) {
  std::multimap<double, std::string> ranking;
  for (const VariantResult& variant : heat.variants) {
    if (variant.fault.empty() && variant.seconds.contains(rows) &&
        std::ranges::count(shape.variants, variant.name) > 0) {
      ranking.emplace(variant.seconds.at(rows), variant.name);
    }
  }
  for (const auto& [seconds, name] : ranking) {
    if (finalists-- == 0 || seconds > finalist_margin(rows) * ranking.begin()->first) return;
    shortlist[name].insert(rows);
  }
}

}  // namespace

bool has_spare_memory(Backend& backend, const Plan& plan, LoadOptions options) {
  options.capacity.rows = kUsualRows;
  options.forced_variants.clear();
  const uint64_t need = backend.memory_need(plan, options).total();
  const uint64_t wanted = backend.instruments()->memory_wanted(plan, options);
  return wanted == need || options.memory_limit >= need + (wanted - need) / 10 * 9;
}

Shapes find_shapes(const Backend& backend, const Plan& plan, Precision precision, bool spare_memory) {
  const bool rounds_weights = is_eligible({"", Precision::Fast, true}, plan, 0, precision);
  const size_t trunk_ops = plan.trunk().size();
  Shapes shapes;
  for (uint32_t i = 0; i < plan.ops.size(); ++i) {
    const Op& op = plan.ops[i];
    const auto* project = std::get_if<Project>(&op);
    if (project == nullptr && attention_of(op) == nullptr && !std::holds_alternative<DeltaNet>(op) &&
        !std::holds_alternative<Mixture>(op)) {
      continue;
    }
    std::string key = format_text("{} {}", op_name(op), op_shape(op));
    if (project != nullptr && project->norm) key += ", normed";
    if (precision == Precision::Exact) key += ", exact";
    if (i >= trunk_ops) {
      key += ", head";
    } else if (project != nullptr) {
      key += std::string(rounds_weights ? ", may round weights" : "") + (spare_memory ? "" : ", tight memory");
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

std::vector<std::string> leading_projections(const Plan& plan, const Shapes& shapes,
                                             std::span<const std::string> keys) {
  std::map<bool, std::pair<uint64_t, std::string>> leaders;
  for (const std::string& key : keys) {
    const TunedShape& shape = shapes.at(key);
    if (in_head(plan, shape)) continue;
    const Op& op = plan.ops[shape.group[0]];
    auto& leader = leaders[adds(plan, shape)];
    leader = std::max(leader, {shape.group.size() * bytes_read(op, 0), key});
  }
  std::vector<std::string> leading(leaders.size());
  std::ranges::transform(leaders, leading.begin(), [](const auto& leader) { return leader.second.second; });
  return leading;
}

const std::string& heat_for(const Plan& plan, const Shapes& shapes, std::span<const std::string> heats,
                            const std::string& key) {
  return adds(plan, shapes.at(key)) ? heats.back() : heats.front();
}

Shortlist make_shortlist(const Plan& plan, const Shapes& shapes, const ShapeResult& heat,
                         std::span<const std::string> finals, uint32_t finalists) {
  Shortlist shortlist;
  for (const std::string& key : finals) {
    const TunedShape& shape = shapes.at(key);
    for (const VariantChoice& choice : heat.choices) {
      if (in_head(plan, shape) && choice.most_rows > kMostTrialOutputs) break;
      add_finalists(heat, choice.most_rows, shape, finalists, shortlist);
    }
  }
  return shortlist;
}

bool has_cliff(const Plan& plan, const Shapes& shapes, const Record& record, const std::string& heat,
               const std::string& key) {
  const auto weights = [&](const std::string& of) {
    const TunedShape& shape = shapes.at(of);
    const WeightWork work = weight_work(plan.ops[shape.group[0]], 1);
    // A trial takes only part of a large head.
    const double part = in_head(plan, shape) ? std::min(kMostHeadBytes / work.bytes, 1.0) : 1;
    return WeightWork{part * work.bytes, part * work.operations};
  };
  const double larger =
      std::max({weights(key).bytes / weights(heat).bytes, weights(key).operations / weights(heat).operations, 1.0});
  const ShapeResult& leader = record.shapes.at(heat);
  const ShapeResult& result = record.shapes.at(key);
  for (size_t i = 0; i < std::min(leader.choices.size(), result.choices.size()); ++i) {
    if (result.chosen_seconds(result.choices[i]) > kCliff * larger * leader.chosen_seconds(leader.choices[i]))
      return true;
  }
  return false;
}

std::optional<uint32_t> best_chunk(const Plan& plan, const Shapes& shapes, const Record& record) {
  struct Total {
    size_t shapes = 0;
    double seconds_per_token = 0;
  };
  std::map<uint32_t, Total> widths;
  size_t trunk_shapes = 0;
  for (const auto& [key, shape] : shapes) {
    if (in_head(plan, shape)) continue;
    if (!covers(record, key, shape)) return {};
    ++trunk_shapes;
    const ShapeResult& result = record.shapes.at(key);
    for (const VariantChoice& choice : result.choices) {
      ++widths[choice.most_rows].shapes;
      widths[choice.most_rows].seconds_per_token +=
          shape.group.size() * result.chosen_seconds(choice) / choice.most_rows;
    }
  }
  std::erase_if(widths,
                [&](const auto& width) { return width.first < kNarrowestChunk || width.second.shapes < trunk_shapes; });
  if (widths.empty()) return {};
  const auto seconds_of = [](const auto& width) { return width.second.seconds_per_token; };
  const double least = seconds_of(*std::ranges::min_element(widths, {}, seconds_of));
  return std::ranges::find_if(widths, [&](const auto& width) { return seconds_of(width) <= least * kAsFast; })->first;
}

}  // namespace ridge
