#include "measure/samples.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ridge {
namespace {

constexpr double kRampSeconds = 0.5;  // a Radeon's clock has been reported to take 0.4 s to rise
constexpr double kWindowSeconds = 0.04;
constexpr double kLongestSettling = 2;
constexpr double kSettledGain = 0.99;
constexpr double kLeastDrift = 0.02;
constexpr double kLeastGap = 0.05;
constexpr double kRatioConfidence = 0.99;

// How many of the lowest outcomes can be left out while their chance stays within `tail`.
size_t outcomes_in_tail(std::span<const double> chances, double tail) {
  size_t count = 0;
  for (double sum = 0; count < chances.size() && (sum += chances[count]) <= tail;) ++count;
  return count;
}

// The distribution of a sum that takes each of the terms with even chances.
std::vector<double> sum_of_coin_tosses(size_t terms, const std::function<size_t(size_t)>& term) {
  std::vector<double> chances{1};
  for (size_t i = 0; i < terms; ++i) {
    const size_t step = term(i);
    chances.resize(chances.size() + step);
    for (size_t sum = chances.size(); sum-- > 0;)
      chances[sum] = (chances[sum] + (sum < step ? 0 : chances[sum - step])) / 2;
  }
  return chances;
}

bool drifts(std::span<const double> samples) {
  const size_t third = (samples.size() + 1) / 3;
  if (third < 2) return false;
  const auto [first_low, first_high] = std::ranges::minmax(samples.first(third));
  const auto [last_low, last_high] = std::ranges::minmax(samples.last(third));
  return last_low > first_high * (1 + kLeastDrift) || first_low > last_high * (1 + kLeastDrift);
}

// A gap with a fifth of the samples on each side, and much wider than the spread of those that are next to it.
bool has_two_clusters(std::span<const double> sorted) {
  const size_t side = std::max<size_t>(2, sorted.size() / 5);
  for (size_t above = side; above + side <= sorted.size(); ++above) {
    const double gap = sorted[above] - sorted[above - 1];
    const double beside = std::max(sorted[above - 1] - sorted[above - side], sorted[above + side - 1] - sorted[above]);
    if (gap > kLeastGap * sorted[above] && gap > 4 * beside) return true;
  }
  return false;
}

}  // namespace

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

Summary summarise(std::span<const double> samples) {
  std::vector<double> sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted);
  const std::vector<double> below_median = sum_of_coin_tosses(sorted.size(), [](size_t) { return 1; });
  const size_t outside = std::max<size_t>(outcomes_in_tail(below_median, 0.025), 1) - 1;
  return {.median = median(sorted),
          .lowest = sorted.front(),
          .highest = sorted.back(),
          .interval = {sorted[outside], sorted[sorted.size() - 1 - outside]},
          .drifts = drifts(samples),
          .two_clusters = has_two_clusters(sorted)};
}

void WarmUp::settle(const Timer& timer) {
  timer();
  const double start = busy_seconds_;
  for (double best = std::numeric_limits<double>::infinity();;) {
    const double window_start = busy_seconds_;
    std::vector<double> window;
    // The floor ends the window even if a clock is too coarse to see the work.
    while (busy_seconds_ - window_start < kWindowSeconds) busy_seconds_ += std::max(window.emplace_back(timer()), 1e-6);
    const double typical = median(window);
    const bool settled = busy_seconds_ >= kRampSeconds && typical > kSettledGain * best;
    if (settled || typical >= kRampSeconds || busy_seconds_ - start >= kLongestSettling) return;
    best = std::min(best, typical);
  }
}

std::vector<double> WarmUp::take_samples(uint32_t count, const Timer& timer) {
  settle(timer);
  std::vector<double> samples(count);
  std::ranges::generate(samples, timer);
  return samples;
}

Verdict Ratio::verdict() const {
  if (interval.high < 1) return Verdict::Lower;
  return interval.low > 1 ? Verdict::Higher : Verdict::Same;
}

Ratio paired_ratio(std::span<const double> numerators, std::span<const double> denominators) {
  const size_t pairs = std::min(numerators.size(), denominators.size());
  std::vector<double> means;
  for (size_t i = 0; i < pairs; ++i) {
    for (size_t j = 0; j <= i; ++j) {
      means.push_back(std::sqrt(numerators[i] / denominators[i] * (numerators[j] / denominators[j])));
    }
  }
  std::ranges::sort(means);
  const std::vector<double> rank_sums = sum_of_coin_tosses(pairs, [](size_t i) { return i + 1; });
  const size_t rank = outcomes_in_tail(rank_sums, (1 - kRatioConfidence) / 2);
  if (rank == 0) return {median(means), {0, std::numeric_limits<double>::infinity()}};
  return {median(means), {means[rank - 1], means[means.size() - rank]}};
}

Ratio compare_times(const Timer& first, const Timer& second, uint32_t rounds) {
  WarmUp().settle([&] { return first() + second(); });
  std::vector<double> firsts;
  std::vector<double> seconds;
  for (uint32_t round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < 2; ++turn) {
      turn_in_round(round, turn, 2) == 0 ? firsts.push_back(first()) : seconds.push_back(second());
    }
  }
  return paired_ratio(firsts, seconds);
}

}  // namespace ridge
