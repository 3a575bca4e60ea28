// Answers whether a workload fits a device at a given context and batch size.

#pragma once

#include <cstdint>
#include <optional>

#include "engine/layer_split.h"
#include "engine/memory_budget.h"
#include "engine/memory_plan.h"

namespace ridge {

inline constexpr uint32_t kSmallestBatch = 32;

// Binary search for the largest of low..high that passes a test which only small values pass. `low` is not tried.
template <class Test>
uint32_t last_that(uint32_t low, uint32_t high, Test holds) {
  while (low < high) {
    const uint32_t middle = high - (high - low) / 2;
    if (holds(middle)) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

// `most` if that passes the test, or else the most whole pages that do; 0 if none does.
template <class Test>
uint32_t longest_context_that(uint32_t most, Test holds) {
  if (holds(most)) return most;
  return kPageTokens *
         last_that(0, (most - 1) / kPageTokens, [&](uint32_t pages) { return holds(pages * kPageTokens); });
}

// It keeps references to its arguments.
class Fitter {
 public:
  Fitter(const Backend& backend, const Plan& plan, const Workload& workload);

  const Backend& backend() const { return backend_; }
  const Plan& plan() const { return plan_; }
  const Workload& workload() const { return workload_; }
  const DeviceInfo& device() const { return device_; }
  const MemoryBudget& budget() const { return budget_; }
  bool shares_ram() const { return device_.kind == DeviceKind::IntegratedGpu; }
  StateSize device_state() const { return split_.device.plan.state(); }

  LoadOptions options(uint32_t context, uint32_t rows) const;
  MemoryNeed need(const LoadOptions& options) const;

  // Of the device's memory, with the vision tower's room. On an integrated GPU that includes the state kept in RAM.
  uint64_t taken(const MemoryNeed& sizes) const {
    return sizes.total() + workload_.tower_bytes + (shares_ram() ? sizes.host_state : 0);
  }
  uint64_t taken(uint32_t context, uint32_t rows) const { return taken(need(options(context, rows))); }

  bool fits(const LoadOptions& options) const;
  bool fits(uint32_t context, uint32_t rows) const { return fits(options(context, rows)); }
  uint32_t largest_context(uint32_t most, uint32_t rows) const;

  // Whether all that would make it faster, such as expanded weights, fits too.
  bool runs_at_full_speed(uint32_t context, uint32_t rows) const;

  // What is left if every expert that may be on the device is there, and the vision tower is not.
  std::optional<uint64_t> spare_beside_experts(LoadOptions options) const;

  // The options to load with. A back end does not count state in RAM against its limit, so that is taken off here.
  LoadOptions finish(LoadOptions options) const;

 private:
  const Backend& backend_;
  const Plan& plan_;
  const Workload& workload_;
  LayerSplit split_;
  DeviceInfo device_;
  MemoryBudget budget_;
  LoadOptions base_;
};

}  // namespace ridge
