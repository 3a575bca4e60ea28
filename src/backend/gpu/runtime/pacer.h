#pragma once

// Keeps each submission short, because a driver resets a GPU that one occupies for seconds.

#include <map>
#include <span>
#include <vector>

#include "backend/gpu/dispatch.h"
#include "graph/backend.h"

namespace ridge::gpu {

// A dispatch, or one pass of a divisible one.
struct Piece {
  uint32_t dispatch = 0;
  uint32_t pass = 0;
  uint32_t passes = 1;
  uint32_t job = 0;  // which submission holds it

  bool operator==(const Piece&) const = default;
};

// Cuts work into submissions that end within a budget of time. It remembers how fast each kernel last ran, and
// assumes a slow GPU for a kernel that has not run yet.
class Pacer {
 public:
  Pacer(double budget_seconds, DeviceKind kind);

  // Long work should be timed piece by piece. Any other is one submission.
  bool is_long(const Dispatches& dispatches) const;
  std::vector<Piece> cut(const Dispatches& dispatches) const;

  // These learn from a run, and return whether its work should be cut again.
  bool review(const Dispatches& dispatches, std::span<const Piece> pieces, std::span<const double> seconds);
  bool review_untimed(const Dispatches& dispatches, double seconds);

  double longest_submission() const { return longest_; }
  void forget_longest() { longest_ = 0; }

 private:
  double estimate(const Dispatch& dispatch) const;
  double estimate(const Dispatches& dispatches) const;
  void learn(const Dispatches& dispatches, std::span<const double> seconds);

  double budget_;
  double slowness_;  // of the slowest GPU of its kind, beside the slowest card
  double longest_ = 0;
  std::map<PipelineKey, double> seconds_per_work_;
};

}  // namespace ridge::gpu
