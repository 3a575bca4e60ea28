#include "tune/benchmark.h"

#include <algorithm>
#include <limits>

#include "measure/samples.h"

namespace ridge {
namespace {

constexpr uint32_t kFewestRounds = 3;
constexpr double kLeastGain = 1.01;

// How much slower than the fastest a candidate may be and still be timed again. In the first rounds, a dip of the
// GPU's clock can explain a third.
double margin_after(size_t rounds) {
  if (rounds < 2) return 3;
  if (rounds < 4) return 1.4;
  return rounds < 8 ? 1.12 : 1.05;
}

}  // namespace

void VariantBenchmark::run(uint32_t most_rounds, double most_seconds) {
  if (running_.empty()) return;
  const size_t candidates = std::ranges::max(running_) + 1;
  double spent = 0;
  for (uint32_t round = 0; round < most_rounds; ++round) {
    for (size_t turn = 0; turn < running_.size(); ++turn) {
      const size_t candidate = running_[turn_in_round(round, turn, running_.size())];
      const std::vector<double> seconds = run_(candidate);
      series_.resize(seconds.size(), std::vector<Series>(candidates));
      for (size_t group = 0; group < seconds.size(); ++group) {
        if (seconds[group] > 0) series_[group][candidate].seconds.push_back(seconds[group]);
        spent += seconds[group];
      }
    }
    const bool undecided = drop_slow_candidates(round + 1);
    if (round + 1 >= kFewestRounds && (!undecided || spent > most_seconds)) return;
  }
}

bool VariantBenchmark::drop_slow_candidates(size_t rounds) {
  bool undecided = false;
  for (std::vector<Series>& group : series_) {
    double best = std::numeric_limits<double>::infinity();
    for (Series& each : group) {
      each.may_be_fastest = each.may_be_fastest && !each.seconds.empty();
      if (each.may_be_fastest) best = std::min(best, std::ranges::min(each.seconds));
    }
    for (Series& each : group) {
      each.may_be_fastest = each.may_be_fastest && std::ranges::min(each.seconds) <= best * margin_after(rounds);
    }
    undecided = undecided || std::ranges::count_if(group, &Series::may_be_fastest) > 1;
  }
  std::erase_if(running_, [&](size_t candidate) {
    return std::ranges::none_of(series_,
                                [&](const std::vector<Series>& group) { return group[candidate].may_be_fastest; });
  });
  return undecided;
}

double VariantBenchmark::seconds(size_t candidate, size_t group) const {
  if (group >= series_.size() || candidate >= series_[group].size()) return 0;
  const std::vector<double>& samples = series_[group][candidate].seconds;
  return samples.empty() ? 0 : median(samples);
}

std::optional<size_t> VariantBenchmark::fastest(size_t group, std::optional<size_t> preferred) const {
  if (group >= series_.size()) return {};
  const std::vector<Series>& series = series_[group];
  const auto ratio = [&](size_t a, size_t b) { return paired_ratio(series[a].seconds, series[b].seconds).estimate; };
  std::optional<size_t> best;
  for (size_t candidate = 0; candidate < series.size(); ++candidate) {
    if (series[candidate].may_be_fastest && (!best || ratio(candidate, *best) < 1)) best = candidate;
  }
  const bool stays = preferred && *preferred < series.size() && series[*preferred].may_be_fastest;
  return stays && ratio(*preferred, *best) < kLeastGain ? preferred : best;
}

}  // namespace ridge
