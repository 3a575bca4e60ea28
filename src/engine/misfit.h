// Why a workload does not fit its devices, and which changes would make it fit.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/error.h"
#include "engine/memory_budget.h"

namespace ridge {

class Fitter;

// The mildest change of each kind that is enough by itself, where there is one.
struct Remedies {
  std::optional<uint32_t> context;
  std::optional<uint32_t> rows;
  std::optional<KvMode> kv_mode;
  std::optional<uint32_t> gpu_layers;
  // For an integrated GPU whose RAM has the room: how to raise the kernel's limit, or else a limit to set in Ridge.
  std::string raising_system_limit;
  std::optional<uint64_t> memory_limit;
};

struct Misfit {
  std::string device;
  uint32_t context = 0;
  uint32_t rows = 0;
  uint64_t weights = 0;
  uint64_t state = 0;
  uint64_t scratch = 0;
  uint64_t tower = 0;
  bool within_limits = true;  // as in MemoryNeed
  MemoryBudget budget;
  Remedies remedies;

  // With several GPUs, this may be within the budget.
  uint64_t total() const { return weights + state + scratch + tower; }
};

Misfit examine_misfit(const Fitter& fitter, uint32_t context, uint32_t rows);

class DoesNotFit : public OutOfMemory {
 public:
  explicit DoesNotFit(Misfit found);

  Misfit misfit;
};

}  // namespace ridge
