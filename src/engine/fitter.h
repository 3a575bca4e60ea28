// Answers whether a workload fits its devices at a given context and batch size.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/layer_division.h"
#include "engine/memory_budget.h"
#include "engine/memory_plan.h"
#include "engine/search.h"

namespace ridge {

inline constexpr uint32_t kSmallestBatch = 32;

// `most` if that passes the test, or else the most whole pages that do; 0 if none does.
template <class Test>
uint32_t longest_context_that(uint32_t most, Test holds) {
  if (holds(most)) return most;
  return kPageTokens *
         last_that(0, (most - 1) / kPageTokens, [&](uint32_t pages) { return holds(pages * kPageTokens); });
}

// With several GPUs, it divides the layers anew for each question, and amounts are sums over the devices. It keeps
// references to its arguments.
class Fitter {
 public:
  Fitter(const Backend& backend, const Plan& plan, const Workload& workload);

  const Backend& backend() const { return *devices_.back().backend; }
  const Plan& plan() const { return plan_; }
  const Workload& workload() const { return workload_; }
  const DeviceInfo& device() const { return devices_.back().info; }  // the last
  std::string device_names() const;
  MemoryBudget budget() const;
  bool shares_ram() const;
  StateSize device_state() const { return stage_between(plan_, first_cut_, kEndOfPlan).plan.state(); }

  // Without what differs from device to device.
  LoadOptions options(uint32_t context, uint32_t rows) const;

  // Its `state` includes what an integrated GPU keeps in RAM.
  MemoryNeed need(const LoadOptions& options) const;

  // With the vision tower's room.
  uint64_t taken(const LoadOptions& options) const { return need(options).total() + workload_.tower_bytes; }
  uint64_t taken(uint32_t context, uint32_t rows) const { return taken(options(context, rows)); }

  bool fits(const LoadOptions& options) const;
  bool fits(uint32_t context, uint32_t rows) const { return fits(options(context, rows)); }
  uint32_t largest_context(uint32_t most, uint32_t rows) const;

  // Whether all that would make it faster, such as expanded weights, fits too.
  bool runs_at_full_speed(uint32_t context, uint32_t rows) const;

  // What is left if every expert that may be on a device is there, and the vision tower is not.
  std::optional<uint64_t> spare_beside_experts(LoadOptions options) const;

  // What each device is to load.
  std::vector<DevicePlan> finish(const LoadOptions& options) const;

 private:
  struct Device {
    const Backend* backend = nullptr;
    double speed = 1;
    const std::map<uint32_t, std::vector<VariantChoice>>* chosen_variants = nullptr;
    DeviceInfo info;
    MemoryBudget budget;
    // The latest stage that it was asked about, since cutting one copies all its ops.
    mutable std::optional<std::pair<uint32_t, uint32_t>> cuts;
    mutable Stage stage;

    bool shares_ram() const { return info.kind == DeviceKind::IntegratedGpu; }
  };

  uint64_t tower_on(size_t device) const { return device + 1 == devices_.size() ? workload_.tower_bytes : 0; }
  const Stage& stage_on(size_t device, uint32_t first_cut, uint32_t last_cut) const;
  LoadOptions options_on(size_t device, uint32_t first_cut, LoadOptions options) const;
  MemoryNeed need_on(size_t device, uint32_t first_cut, uint32_t last_cut, const LoadOptions& options) const;
  MemoryNeed need_with(const Cuts& cuts, const LoadOptions& options) const;
  LayerDivision::Holds has_room(LoadOptions options, bool with_tower) const;
  Cuts divide(const LoadOptions& options) const;
  MemoryReport report(size_t device, const Stage& stage, const LoadOptions& options) const;

  const Plan& plan_;
  const Workload& workload_;
  uint32_t first_cut_;  // the layers before it are the CPU's
  std::vector<Device> devices_;
  LayerDivision division_;
  LoadOptions base_;
};

}  // namespace ridge
