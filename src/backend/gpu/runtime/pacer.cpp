#include "backend/gpu/runtime/pacer.h"

#include <algorithm>
#include <cmath>

namespace ridge::gpu {
namespace {

constexpr double kSlowSecondsPerOperation = 1 / 2e12;
constexpr double kSlowSecondsPerWorkgroup = 1e-8;
// The smallest integrated GPUs have two compute units, and the smallest cards twelve or sixteen.
constexpr double kIntegratedSlowness = 8;

// Shares of the budget. The aim is half, because one recording serves contexts up to twice as long as its first.
constexpr double kAim = 0.5;
constexpr double kAlarm = 0.8;

double work_of(const Dispatch& dispatch) {
  if (dispatch.operations > 0) return dispatch.operations;
  return std::max(1.0, 1.0 * dispatch.groups[0] * dispatch.groups[1] * dispatch.groups[2]);
}

}  // namespace

Pacer::Pacer(double budget_seconds, DeviceKind kind)
    : budget_(budget_seconds), slowness_(kind == DeviceKind::IntegratedGpu ? kIntegratedSlowness : 1) {}

bool Pacer::is_long(const Dispatches& dispatches) const { return estimate(dispatches) > kAim * budget_; }

std::vector<Piece> Pacer::cut(const Dispatches& dispatches) const {
  const double aim = kAim * budget_;
  std::vector<Piece> pieces;
  uint32_t job = 0;
  double filled = 0;
  for (uint32_t i = 0; i < dispatches.size(); ++i) {
    const double seconds = estimate(dispatches[i]);
    const double most_passes = dispatches[i].divisible() ? dispatches[i].most_passes : 1;
    const uint32_t passes = std::clamp(std::ceil(seconds / aim), 1.0, most_passes);
    for (uint32_t pass = 0; pass < passes; ++pass) {
      if (filled > 0 && filled + seconds / passes > aim) {
        ++job;
        filled = 0;
      }
      filled += seconds / passes;
      pieces.push_back({i, pass, passes, job});
    }
  }
  return pieces;
}

bool Pacer::review(const Dispatches& dispatches, std::span<const Piece> pieces, std::span<const double> seconds) {
  std::vector<double> by_dispatch(dispatches.size());
  std::vector<double> by_job(pieces.back().job + 1);
  for (size_t i = 0; i < pieces.size(); ++i) {
    by_dispatch[pieces[i].dispatch] += seconds[i];
    by_job[pieces[i].job] += seconds[i];
  }
  learn(dispatches, by_dispatch);
  const double longest = std::ranges::max(by_job);
  longest_ = std::max(longest_, longest);

  const std::vector<Piece> better = cut(dispatches);
  if (longest > kAlarm * budget_) return !std::ranges::equal(better, pieces);
  return !is_long(dispatches) || 2 * (size_t{better.back().job} + 1) <= by_job.size();
}

bool Pacer::review_untimed(const Dispatches& dispatches, double seconds) {
  longest_ = std::max(longest_, seconds);
  if (seconds <= kAlarm * budget_ || dispatches.empty()) return false;
  // Nothing says which dispatch was slow, so all estimates grow alike until the next run has timed each.
  const double factor = seconds / estimate(dispatches);
  std::vector<double> shares;
  for (const Dispatch& dispatch : dispatches) shares.push_back(factor * estimate(dispatch));
  learn(dispatches, shares);
  return true;
}

double Pacer::estimate(const Dispatch& dispatch) const {
  const auto known = seconds_per_work_.find(dispatch.pipeline);
  if (known != seconds_per_work_.end()) return work_of(dispatch) * known->second;
  return slowness_ * work_of(dispatch) *
         (dispatch.operations > 0 ? kSlowSecondsPerOperation : kSlowSecondsPerWorkgroup);
}

double Pacer::estimate(const Dispatches& dispatches) const {
  double seconds = 0;
  for (const Dispatch& dispatch : dispatches) seconds += estimate(dispatch);
  return seconds;
}

void Pacer::learn(const Dispatches& dispatches, std::span<const double> seconds) {
  struct Sums {
    double seconds = 1e-9;  // a clock may be too coarse to see a kernel
    double work = 0;
  };
  std::map<PipelineKey, Sums> kernels;
  for (size_t i = 0; i < dispatches.size(); ++i) {
    Sums& sums = kernels[dispatches[i].pipeline];
    sums.seconds += seconds[i];
    sums.work += work_of(dispatches[i]);
  }
  for (const auto& [key, sums] : kernels) seconds_per_work_[key] = sums.seconds / sums.work;
}

}  // namespace ridge::gpu
