#pragma once

// The one way in which Ridge measures: warm up until times settle, take turns, and report medians with intervals.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace ridge {

// Does the work once and returns the seconds that it took.
using Timer = std::function<double()>;

struct Interval {
  double low = 0;
  double high = 0;
};

struct Summary {
  double median = 0;
  double lowest = 0;
  double highest = 0;
  Interval interval;          // holds the true median 95 times in 100; with fewer than 6 samples it is their range
  bool drifts = false;        // all the last third lie to one side of all the first
  bool two_clusters = false;  // as when a clock moves between two levels

  // The samples' range as a fraction of their median.
  double spread() const { return median == 0 ? 0 : (highest - lowest) / median; }
};

// There must be at least one sample.
double median(std::vector<double> samples);

// The samples are in the order in which they were taken.
Summary summarise(std::span<const double> samples);

// First runs compile pipelines and fault pages in, and a GPU's clocks rise only after some time under load.
class WarmUp {
 public:
  // Runs the timer until its times stop falling. Later calls are shorter, because they find the device busy.
  void settle(const Timer& timer);

  // Settles, then returns `count` more times.
  std::vector<double> take_samples(uint32_t count, const Timer& timer);

 private:
  double busy_seconds_ = 0;
};

// The order of the candidates in a round. Every other round runs backwards, so that a steady drift favours none.
inline size_t turn_in_round(size_t round, size_t turn, size_t count) {
  return round % 2 == 0 ? turn : count - 1 - turn;
}

enum class Verdict { Lower, Same, Higher };

struct Ratio {
  double estimate = 1;
  Interval interval;  // from 0 to infinity if there are too few pairs for the confidence

  Verdict verdict() const;
};

// Estimates numerators[i] / denominators[i], where each pair was measured at about the same time. It is the
// Hodges-Lehmann estimate of the logarithms, with the 99% interval of Wilcoxon's signed-rank test. It assumes no
// distribution, and outliers hardly move it.
Ratio paired_ratio(std::span<const double> numerators, std::span<const double> denominators);

// Warms both up, runs them in turns, and returns the first's time over the second's.
Ratio compare_times(const Timer& first, const Timer& second, uint32_t rounds);

}  // namespace ridge
