#include "tune/shortlist.h"

#include <algorithm>
#include <utility>

namespace ridge {
namespace {

constexpr uint32_t kLargestUntiledBatch = 16;
constexpr uint32_t kLargestDraftBatch = 8;
constexpr double kWideMargin = 1.3;
constexpr double kDraftMargin = 1.2;
constexpr double kTie = 1.03;
constexpr double kFarSlower = 3;

bool adds_to_residual(const Plan& plan, const TunedShape& shape) {
  return std::get<Project>(plan.ops[shape.group[0]]).epilogue == Epilogue::Add;
}

// How much slower than the fastest a variant may be and still be listed. Each one has to be compiled, so the margin
// is narrow at the batch sizes that matter least.
double margin_at(uint32_t rows) {
  if (rows == 1 || rows >= kSmallestPrefillBatch) return kWideMargin;
  // Of two variants that are close on the largest shape, either can be a quarter faster on another.
  if (rows <= kLargestDraftBatch) return kDraftMargin;
  return rows > kLargestUntiledBatch ? kTie : 1;
}

void add_fastest(const ShapeResult& representative, uint32_t rows, const TunedShape& shape, uint32_t length,
                 Shortlist& shortlist) {
  std::multimap<double, std::string> ranking;
  for (const VariantResult& variant : representative.variants) {
    if (variant.fault.empty() && variant.seconds.contains(rows) &&
        std::ranges::count(shape.variants, variant.name) > 0) {
      ranking.emplace(variant.seconds.at(rows), variant.name);
    }
  }
  for (const auto& [seconds, name] : ranking) {
    if (length-- == 0 || seconds > margin_at(rows) * ranking.begin()->first) return;
    shortlist[name].insert(rows);
  }
}

// What a trial of the shape multiplies by, which is only part of a large head.
WeightWork timed_work(const Plan& plan, const TunedShape& shape) {
  const WeightWork work = weight_work(plan.ops[shape.group[0]], 1);
  const double part = in_head(plan, shape) ? std::min(kMostHeadBytes / work.bytes, 1.0) : 1;
  return {.bytes = part * work.bytes, .operations = part * work.operations};
}

}  // namespace

std::map<std::string, ShapeKeys> pick_representatives(const Plan& plan, const Shapes& shapes, const ShapeKeys& keys) {
  std::map<bool, std::pair<uint64_t, std::string>> largest;  // bytes and key, by whether it adds to the residual
  for (const std::string& key : keys) {
    const TunedShape& shape = shapes.at(key);
    if (in_head(plan, shape)) continue;
    auto& so_far = largest[adds_to_residual(plan, shape)];
    so_far = std::max(so_far, {shape.group.size() * bytes_read(plan.ops[shape.group[0]], 0), key});
  }
  std::map<std::string, ShapeKeys> represented;
  if (largest.empty()) return represented;
  for (const std::string& key : keys) {
    const auto alike = largest.find(adds_to_residual(plan, shapes.at(key)));
    const std::string& representative = (alike != largest.end() ? alike : largest.begin())->second.second;
    ShapeKeys& others = represented[representative];
    if (key != representative) others.push_back(key);
  }
  return represented;
}

Shortlist make_shortlist(const Plan& plan, const Shapes& shapes, const ShapeResult& representative,
                         const ShapeKeys& keys, uint32_t length) {
  Shortlist shortlist;
  for (const std::string& key : keys) {
    const TunedShape& shape = shapes.at(key);
    for (const VariantChoice& choice : representative.choices) {
      if (in_head(plan, shape) && choice.most_rows > kMostTrialOutputs) break;
      add_fastest(representative, choice.most_rows, shape, length, shortlist);
    }
  }
  return shortlist;
}

bool is_unexpectedly_slow(const Plan& plan, const Shapes& shapes, const Record& record,
                          const std::string& representative, const std::string& key) {
  const WeightWork work = timed_work(plan, shapes.at(key));
  const WeightWork usual_work = timed_work(plan, shapes.at(representative));
  const double larger = std::max({work.bytes / usual_work.bytes, work.operations / usual_work.operations, 1.0});
  const ShapeResult& usual = record.shapes.at(representative);
  const ShapeResult& result = record.shapes.at(key);
  for (size_t i = 0; i < std::min(usual.choices.size(), result.choices.size()); ++i) {
    if (result.chosen_seconds(result.choices[i]) > kFarSlower * larger * usual.chosen_seconds(usual.choices[i]))
      return true;
  }
  return false;
}

}  // namespace ridge
