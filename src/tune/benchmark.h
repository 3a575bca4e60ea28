#pragma once

// Times candidates in rounds, on several groups of ops at once, and drops those that can no longer be fastest on any.

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace ridge {

class VariantBenchmark {
 public:
  // Runs a candidate once. Returns its seconds for each group, or 0 for a group that cannot use it.
  using Run = std::function<std::vector<double>(size_t candidate)>;

  VariantBenchmark(std::vector<size_t> candidates, Run run) : running_(std::move(candidates)), run_(std::move(run)) {}

  // Runs at least three rounds, and then more until a limit is reached or each group has one candidate left.
  void run(uint32_t most_rounds, double most_seconds);

  // The median; 0 if the candidate was not timed on that group.
  double seconds(size_t candidate, size_t group) const;

  // Returns `preferred` unless another candidate is at least 1% faster.
  std::optional<size_t> fastest(size_t group, std::optional<size_t> preferred) const;

 private:
  struct Series {
    std::vector<double> seconds;  // of each round
    bool may_be_fastest = true;
  };

  // Returns whether any group still has several candidates.
  bool drop_slow_candidates(size_t rounds);

  std::vector<size_t> running_;
  Run run_;
  std::vector<std::vector<Series>> series_;  // by group, then by candidate
};

}  // namespace ridge
