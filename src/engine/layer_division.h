// Decides which layers each of several devices runs.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "graph/stages.h"

namespace ridge {

// The cut before each device's layers, and then kEndOfPlan. A device but the last may have none.
using Cuts = std::vector<uint32_t>;

// Divides the layers from a first cut on. It keeps a reference to the plan.
class LayerDivision {
 public:
  // Whether a device has room for the ops between two cuts. If so, it must have room for fewer.
  using Holds = std::function<bool(size_t device, uint32_t first_cut, uint32_t last_cut)>;

  LayerDivision(const Plan& plan, uint32_t first_cut, size_t devices);

  // Each device from the last takes all that it holds. Nothing if layers are left over.
  std::optional<Cuts> fill(const Holds& holds) const;

  // As close to the proportions of `shares` as the devices' room allows, by the weights that a token reads. Devices
  // with a share of 0 must come first, and take only what the others cannot hold.
  std::optional<Cuts> balance(std::span<const double> shares, const Holds& holds) const;

 private:
  double bytes_between(uint32_t first_cut, uint32_t last_cut) const;

  const Plan& plan_;
  uint32_t first_cut_;
  size_t devices_;
};

// Of the top speed. Moving a layer to a slower device shortens the longest stage, which bounds prefill, but lengthens
// the sum of all stages, which is a token's time. Below this speed the loss is larger than the gain.
inline constexpr double kLeastSpeedForAShare = 0.5;

// For `balance`.
std::vector<double> shares_by_speed(std::span<const double> speeds);

}  // namespace ridge
