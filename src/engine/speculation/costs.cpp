#include "engine/speculation/costs.h"

#include <algorithm>
#include <bit>

namespace ridge {
namespace {

constexpr uint32_t kFewestSamples = 3;
constexpr uint64_t kShallow = 4096;

// A batch size that was slow while something else held the device would otherwise never be tried again.
constexpr uint32_t kStepsRemembered = 4096;

// Of a plain pass.
constexpr double kGuessForRow = 0.04;
constexpr double kGuessForDraft = 0.04;

}  // namespace

void Costs::Timing::add(double seconds) {
  if (count_ == 0) latest_.fill(seconds);
  latest_[count_++ % latest_.size()] = seconds;
}

std::optional<double> Costs::Timing::seconds() const {
  return count_ < kFewestSamples ? std::nullopt : std::optional(std::ranges::min(latest_));
}

void Costs::focus(uint32_t sequences, uint64_t depth) {
  if (++steps_ % kStepsRemembered == 0) situations_.clear();
  situation_ = {sequences, std::bit_width(depth / kShallow)};
  passes().try_emplace(0);
}

bool Costs::knows_plain() const { return situations_.at(situation_).passes.at(0).seconds().has_value(); }

double Costs::pass(uint32_t drafts) const {
  const std::map<uint32_t, Timing>& timings = situations_.at(situation_).passes;
  const double plain = timings.at(0).seconds().value_or(0);
  double estimate = plain * (1 + kGuessForRow * drafts);
  for (const auto& [known, timing] : timings) {
    const std::optional<double> seconds = timing.seconds();
    if (!seconds) continue;
    if (known == drafts) return *seconds;
    if (known > drafts) return std::min(estimate, *seconds);
    // Kernels take rows in groups, so further rows may cost less than those so far.
    if (known > 0) estimate = *seconds + std::max(*seconds - plain, 0.0) / known * (drafts - known) / 2;
  }
  return estimate;
}

// The nearest time that is known, and of fewer sequences if possible.
double Costs::draft(DraftSource source, uint32_t sequences) const {
  std::optional<double> estimate;
  for (const auto& [known, timing] : situations_.at(situation_).drafts[source]) {
    if (timing.seconds() && (known <= sequences || !estimate)) estimate = timing.seconds();
  }
  return estimate.value_or(kGuessForDraft * pass(0));
}

}  // namespace ridge
