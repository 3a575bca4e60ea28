#include "engine/layer_division.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "engine/search.h"

namespace ridge {
namespace {

constexpr uint32_t kLoadSteps = 1 << 12;

}  // namespace

LayerDivision::LayerDivision(const Plan& plan, uint32_t first_cut, size_t devices)
    : plan_(plan), first_cut_(first_cut), devices_(devices) {}

std::optional<Cuts> LayerDivision::fill(const Holds& holds) const {
  Cuts cuts(devices_ + 1, first_cut_);
  cuts.back() = kEndOfPlan;
  for (size_t device = devices_ - 1; device > 0; --device) {
    const uint32_t next = cuts[device + 1];
    const uint32_t end = std::min<size_t>(next, plan_.layers.size());
    const uint32_t count = last_that(0, end - first_cut_, [&](uint32_t n) { return holds(device, end - n, next); });
    if (count == 0 && next == kEndOfPlan && !holds(device, end, next)) return std::nullopt;
    cuts[device] = end - count;
  }
  if (cuts[1] != first_cut_ && !holds(0, first_cut_, cuts[1])) return std::nullopt;
  return cuts;
}

// Lowers the most work that a device may have for its share, for as long as all layers find a place.
std::optional<Cuts> LayerDivision::balance(std::span<const double> shares, const Holds& holds) const {
  std::map<std::tuple<size_t, uint32_t, uint32_t>, bool> known;
  const Holds holds_once = [&](size_t device, uint32_t first, uint32_t last) {
    const auto [entry, is_new] = known.try_emplace({device, first, last});
    if (is_new) entry->second = holds(device, first, last);
    return entry->second;
  };
  std::optional<Cuts> filled = fill(holds_once);
  const size_t first_sharer = std::ranges::count(shares, 0.0);
  if (!filled || first_sharer + 1 >= devices_) return filled;

  const double most_load = bytes_between(first_cut_, kEndOfPlan) / std::ranges::min(shares.subspan(first_sharer));
  Cuts best = *filled;
  last_that(0, kLoadSteps - 1, [&](uint32_t step) {
    const double load = most_load * (kLoadSteps - step) / kLoadSteps;
    const std::optional<Cuts> cuts = fill([&](size_t device, uint32_t first, uint32_t last) {
      return (device < first_sharer || bytes_between(first, last) <= load * shares[device]) &&
             holds_once(device, first, last);
    });
    const bool works = cuts && (*cuts)[first_sharer] <= (*filled)[first_sharer];
    if (works) best = *cuts;
    return works;
  });
  return best;
}

double LayerDivision::bytes_between(uint32_t first_cut, uint32_t last_cut) const {
  double bytes = 0;
  for (uint32_t op = op_after_cut(plan_, first_cut), end = op_after_cut(plan_, last_cut); op < end; ++op) {
    if (!plan_.belongs_to_drafter(op)) bytes += weight_work(plan_.ops[op], 1).bytes;
  }
  return bytes;
}

std::vector<double> shares_by_speed(std::span<const double> speeds) {
  const double top = std::ranges::max(speeds);
  std::vector<double> shares(speeds.begin(), speeds.end());
  std::ranges::replace_if(shares, [top](double speed) { return speed < kLeastSpeedForAShare * top; }, 0);
  return shares;
}

}  // namespace ridge
