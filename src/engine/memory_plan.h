// Chooses the context, the batch size and the size of the cache that fit a device, or several.

#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/stages.h"

namespace ridge {

// One to take a snapshot while every sequence runs, and one so that resuming does not displace what it resumes.
inline constexpr uint32_t kFewestCacheSlots = 2;

// A default context passes this size only if the batch need not shrink for it.
inline constexpr uint32_t kUsualContext = 32768;

// A size that the memory plan may lower unless it is required.
struct Wish {
  uint32_t size = 0;
  bool required = false;
  uint32_t needed = 0;  // it is lowered beyond this only for want of memory, never for speed
};

// A GPU that may run some of the layers. The fields are as in Workload.
struct GpuShare {
  Backend* backend = nullptr;
  std::optional<uint64_t> memory_limit;
  double speed = 1;
  std::map<uint32_t, std::vector<VariantChoice>> chosen_variants;
};

// What a caller wants of a program.
struct Workload {
  Wish context;  // tokens of one sequence
  Wish rows;     // the batch size; default_rows if 0
  uint32_t sequences = 1;
  uint32_t snapshots = 0;  // each a prefix of a live sequence
  uint32_t outputs = 1;
  uint32_t verified_rows = 0;  // for speculation
  // The sequences share one pool with a cache. It holds one whole context, and `cache_bytes` more; without that figure,
  // a quarter of the memory that the experts leave, or a sixteenth of their cache if they do not fit.
  bool shares_pages = false;
  std::optional<uint64_t> cache_bytes;
  std::optional<Precision> precision;  // default_precision if absent
  std::map<std::string, std::string, std::less<>> forced_variants;
  std::map<uint32_t, std::vector<VariantChoice>> chosen_variants;
  std::optional<uint64_t> memory_limit;  // as memory_budget takes it
  OffloadOptions offload;
  uint32_t gpu_layers = UINT32_MAX;  // the layers before these last ones are the CPU's
  // Room for a vision tower. The program's memory limit includes it, to be spent on speed until the tower is loaded.
  uint64_t tower_bytes = 0;
  uint32_t fewest_rows = 0;  // unless `rows` is required
  // These run layers before the device does, which has the heads and the tower. Those of under half the top speed must
  // come first. Only the speeds' ratios count.
  std::vector<GpuShare> earlier_gpus;
  double speed = 1;

  uint32_t cpu_cut(const Plan& plan) const {
    return plan.layers.size() - std::min<size_t>(gpu_layers, plan.layers.size());
  }
};

// What goes where in the device's memory.
struct MemoryReport {
  uint64_t weights = 0;
  uint64_t kv = 0;
  uint64_t host_kv = 0;  // in the host's memory instead, and no part of the total
  uint64_t recurrent = 0;
  uint64_t scratch = 0;
  uint64_t tower = 0;
  uint64_t for_speed = 0;  // expanded weights or cached experts, beside the tower
  uint64_t headroom = 0;   // for the driver, the desktop and, in shared memory, the system
  uint64_t allowed = 0;    // by the driver, or by the workload's limit

  // RAM for offloaded experts: what full speed needs, what could be put to use, and what fit_workload gives them.
  uint64_t experts_need = 0;
  uint64_t experts_want = 0;
  uint64_t host_experts = 0;

  uint64_t experts_lack() const { return experts_need - std::min(experts_need, host_experts); }
  uint64_t total() const { return weights + kv + recurrent + scratch + tower + for_speed; }
  MemoryReport& operator+=(const MemoryReport& more);
};

// One device's part of a memory plan.
struct DevicePlan {
  Stage stage;          // may be empty, except on the last device
  LoadOptions options;  // as for the whole plan
  MemoryReport memory;
};

uint32_t default_context(uint32_t trained_context);
uint32_t default_rows(DeviceKind device);

// Rounding activations to 8 bits would be the largest error of a model with finer weights than that.
Precision default_precision(const Plan& plan);

// The most of the workload that fits, for its earlier GPUs and then for the device. Allocates nothing; throws
// OutOfMemory if too little fits, which is a DoesNotFit (misfit.h) unless only the cache is too large.
std::vector<DevicePlan> plan_devices(const Backend& backend, const Plan& plan, const Workload& workload);

// The same for one device that runs the whole plan.
LoadOptions plan_memory(const Backend& backend, const Plan& plan, const Workload& workload);

// The RAM that is left for the CPU's layers, `host_kv` and experts once the device has taken that memory.
uint64_t ram_beside(const DeviceInfo& device, const MemoryReport& memory);

}  // namespace ridge
