#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "lab/audit.h"
#include "lab/doctor.h"
#include "measure/samples.h"
#include "tune/benchmark.h"

namespace ridge::test {
namespace {

using Samples = std::vector<double>;

// A card that does 160 tokens a second for its first 0.4 s and in bursts of 0.37 s, and otherwise 210, with 1% of
// noise.
class MoodyClock {
 public:
  explicit MoodyClock(uint32_t seed) : random_(seed) {}

  double seconds_for(double tokens) {
    const double start = now_;
    while (tokens > 0) {
      const double speed = slow_ ? 160 : 210;
      const double done = std::min(tokens, (change_ - now_) * speed);
      now_ += done / speed;
      tokens -= done;
      if (tokens <= 0) break;
      slow_ = !slow_;
      change_ = now_ + (slow_ ? 0.37 : std::exponential_distribution(1.5)(random_));
    }
    return (now_ - start) * std::normal_distribution(1.0, 0.01)(random_);
  }

 private:
  std::mt19937 random_;
  double now_ = 0;
  bool slow_ = true;
  double change_ = 0.4;
};

int count_verdicts(double gain, Verdict verdict) {
  int count = 0;
  for (uint32_t seed = 0; seed < 100; ++seed) {
    MoodyClock clock(seed);
    const Ratio ratio =
        compare_times([&] { return clock.seconds_for(8 / gain); }, [&] { return clock.seconds_for(8); }, 60);
    count += ratio.verdict() == verdict;
  }
  return count;
}

TEST(Measure, AGainOfTwoPercentShowsThroughRampsAndBursts) {
  const int found = count_verdicts(1.02, Verdict::Lower);
  const int called_different = 100 - count_verdicts(1, Verdict::Same);
  RecordProperty("found", found);
  RecordProperty("called_different", called_different);
  EXPECT_GE(found, 95);
  EXPECT_LE(called_different, 5);
}

TEST(Measure, ABenchmarkFindsTheSameGain) {
  int found = 0;
  for (uint32_t seed = 0; seed < 100; ++seed) {
    MoodyClock clock(seed);
    const Samples work{1.02, 1, 1.1, 30};
    std::vector<int> runs(work.size());
    VariantBenchmark benchmark({0, 1, 2, 3}, [&](size_t candidate) {
      ++runs[candidate];
      return Samples{clock.seconds_for(work[candidate])};
    });
    benchmark.run(9, 10);
    found += benchmark.fastest(0, {}) == 1;
    EXPECT_EQ(runs[3], 1);
  }
  RecordProperty("found", found);
  EXPECT_GE(found, 95);
}

TEST(Measure, SamplesStartAfterTheRampAndLaterOnesSooner) {
  double now = 0;
  const auto timer = [&] {
    const double seconds = now < 0.4 ? 1 / 160.0 : 1 / 210.0;
    now += seconds;
    return seconds;
  };
  WarmUp warm_up;
  EXPECT_EQ(warm_up.take_samples(3, timer), Samples(3, 1 / 210.0));
  const double before = now;
  warm_up.settle(timer);
  EXPECT_LT(now - before, 0.1);
}

TEST(Measure, WarmingUpGoesOnWhileTimesFallButNotForEver) {
  double now = 0;
  WarmUp().settle([&] { return (now += 0.01 * std::exp(-std::min(now, 1.2))), 0.01 * std::exp(-std::min(now, 1.2)); });
  EXPECT_NEAR(now, 1.3, 0.1);
  now = 0;
  WarmUp().settle([&] { return (now += 0.01 * std::exp(-now)), 0.01 * std::exp(-now); });
  EXPECT_NEAR(now, 2, 0.1);
}

TEST(Measure, TheMedianIgnoresAnOutlier) {
  EXPECT_EQ(median({3, 100, 1}), 3);
  EXPECT_EQ(median({4, 1, 2, 100}), 3);
  EXPECT_EQ(summarise(Samples{9, 10, 11}).spread(), 0.2);
}

// The ranks are those of the published tables for the sign test and the signed-rank test.
TEST(Measure, IntervalsTakeTheTabulatedRanks) {
  Samples samples(20);
  std::iota(samples.begin(), samples.end(), 1);
  EXPECT_EQ(summarise(samples).interval.low, 6);
  EXPECT_EQ(summarise(samples).interval.high, 15);

  // Of 10 pairs at 99%, the ranks against may sum to 3, but not to 4.
  const auto verdict = [](int against) {
    Samples ratios;
    for (int rank = 1; rank <= 10; ++rank) ratios.push_back(std::exp(rank == against ? -0.01 * rank : 0.01 * rank));
    return paired_ratio(ratios, Samples(10, 1)).verdict();
  };
  EXPECT_EQ(verdict(3), Verdict::Higher);
  EXPECT_EQ(verdict(4), Verdict::Same);
  EXPECT_EQ(paired_ratio(Samples(7, 2), Samples(7, 1)).verdict(), Verdict::Same);
  EXPECT_EQ(paired_ratio(Samples(8, 2), Samples(8, 1)).verdict(), Verdict::Higher);
}

TEST(Measure, DriftAndTwoClustersAreFlagged) {
  const Summary steady = summarise(Samples{210, 208, 211, 160, 209, 210, 212, 209});
  const Summary split = summarise(Samples{210, 160, 211, 161, 209, 159, 210, 160});
  const Summary sagging = summarise(Samples{210, 208, 205, 203, 200, 198, 195, 193});
  EXPECT_TRUE(!steady.drifts && !steady.two_clusters);
  EXPECT_TRUE(!split.drifts && split.two_clusters);
  EXPECT_TRUE(sagging.drifts && !sagging.two_clusters);
}

TEST(Measure, AClockRampIsFound) {
  Samples seconds(64, 1 / 160.0);
  seconds.resize(230, 1 / 210.0);
  const ClockRamp ramp = find_ramp(seconds);
  EXPECT_NEAR(ramp.seconds, 0.4, 1e-9);
  EXPECT_NEAR(ramp.slowdown, 210 / 160.0, 1e-9);
  EXPECT_EQ(examine_ramp(ramp).size(), 1);
  EXPECT_EQ(examine_ramp(find_ramp(Samples(100, 0.005))).size(), 0);
}

TEST(Audit, CountsTheInnermostLoopThatMultiplies) {
  const CodeCounts counts = count_instructions(R"(BB0:
	v_mov_b32_e32 v0, 0                     ; 7e000280
	s_cbranch_scc1 BB3                      ; bfa20004
BB1:
	buffer_load_b128 v[4:7], v1, s[0:3], 0 offen ; e05c0000
BB2:
	ds_load_b128 v[8:11], v2                ; dbfc0000
	v_wmma_i32_16x16x16_iu8 v[16:23], v[8:9], v[10:11], v[16:23] ; cc444010
	v_add_nc_u32_e32 v2, 16, v2             ; 4a040490
	s_cbranch_scc0 BB2                      ; bfa1fffb
	v_dot4_i32_iu8 v3, v4, v5, v3           ; cc164003
	s_branch BB1                            ; bfa0fff7
BB3:
	s_endpgm                                ; bfb00000
)");
  const auto fields = [](const InstructionCounts& c) {
    return std::vector{c.all, c.matrix, c.dot, c.vector, c.shared, c.memory};
  };
  EXPECT_EQ(fields(counts.whole), (std::vector<uint32_t>{10, 1, 1, 2, 1, 1}));
  EXPECT_EQ(fields(counts.loop), (std::vector<uint32_t>{4, 1, 0, 1, 1, 0}));
}

}  // namespace
}  // namespace ridge::test
