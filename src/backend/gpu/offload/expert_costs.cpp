#include "backend/gpu/offload/expert_costs.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

namespace ridge::gpu {
namespace {

// Trials take at most about one part in so many of the time.
constexpr double kTimeForATrial = 64;

// Small steps, so that one interruption of a thread changes little. A cost that has long gone unmeasured takes a whole.
constexpr double kUsualStep = 0.25;

using Kind = double ExpertWork::*;

// Each kind takes as much of the correction as it had of the expected time.
void correct(ExpertWork& costs, const ExpertWork& work, std::initializer_list<Kind> kinds, double seconds,
             double unused_for) {
  double expected = 0;
  double squares = 0;
  for (const Kind kind : kinds) {
    expected += costs.*kind * work.*kind;
    squares += std::pow(costs.*kind * work.*kind, 2);
  }
  if (squares == 0) return;
  const bool is_trial = is_due_for_trial(unused_for, expected);
  const double step = is_trial ? 1 : kUsualStep;
  // Noise can only make work look slower than it is.
  const double ratio = std::clamp(seconds / expected, is_trial ? 0.01 : 0.5, 2.0);
  for (const Kind kind : kinds) costs.*kind *= std::pow(ratio, step * costs.*kind * work.*kind * expected / squares);
}

}  // namespace

MissTimes ExpertCosts::times_of(const ExpertWork& work) const {
  return {.stage = work.stage * each.stage + work.stage_from_file * each.stage_from_file,
          .cpu = work.cpu * each.cpu + work.cpu_per_token * each.cpu_per_token + work.fetch * each.fetch,
          .pcie = work.copy * each.copy};
}

void ExpertCosts::learn(const ExpertWork& work, double stage, double cpu, std::optional<double> pcie) {
  const MissTimes expected = times_of(work);
  const double host = stage + cpu;
  correct(each, work, {&ExpertWork::stage, &ExpertWork::stage_from_file}, stage, unused_for.stage);
  correct(each, work, {&ExpertWork::cpu, &ExpertWork::cpu_per_token, &ExpertWork::fetch}, cpu, unused_for.cpu);
  if (pcie || (expected.cpu > 0 && expected.pcie > host / 2))
    correct(each, work, {&ExpertWork::copy}, pcie.value_or(0.97 * std::min(host, expected.pcie)), unused_for.pcie);

  const double seconds = std::max(host, pcie.value_or(expected.pcie));
  for (const auto way : {&MissTimes::stage, &MissTimes::cpu, &MissTimes::pcie})
    unused_for.*way = expected.*way > 0 ? 0 : unused_for.*way + seconds;
}

bool is_due_for_trial(double unused_for, double cost) { return unused_for > kTimeForATrial * cost; }

}  // namespace ridge::gpu
