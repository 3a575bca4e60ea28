// Compiles a device's kernel variants, and collects the driver's statistics on them.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/message.h"
#include "graph/instruments.h"
#include "runtime/settings.h"

namespace ridge {

// Counted in RDNA assembly.
struct InstructionCounts {
  uint32_t all = 0;
  uint32_t matrix = 0;  // v_wmma
  uint32_t dot = 0;     // v_dot4
  uint32_t vector = 0;  // all other vector arithmetic
  uint32_t shared = 0;  // accesses to shared memory
  uint32_t memory = 0;  // accesses to buffers and scratch
};

struct CodeCounts {
  InstructionCounts whole;
  // The innermost loop among those with the most matrix instructions, or else dot products, or else vector ones.
  InstructionCounts loop;
};

CodeCounts count_instructions(std::string_view assembly);

struct AuditRow {
  std::string op;
  std::string shape;
  CompiledKernel compiled;
  bool is_default = false;  // without tuning, some batch size or shape gets this variant
  // The driver's statistics under common names, where it has them.
  std::optional<double> registers;
  std::optional<double> spills;
  std::optional<double> shared_bytes;
  std::optional<double> occupancy;  // subgroups on a SIMD unit
  std::optional<double> instructions;
  std::optional<CodeCounts> code;
};

// One op of each kind, without weights, in the shapes of Qwen3.5 9B or, for kinds that it lacks, of a model that has
// them. The projection is the gated one, in that type.
Plan audit_plan(WeightType type);

struct AuditSettings {
  std::vector<uint32_t> widths;                          // batch sizes
  std::map<std::string, std::string, std::less<>> only;  // op name to variant name; if empty, all
};

// Compiles every variant that the device offers for the plan's ops. Throws InputError if it has no compiler.
std::vector<AuditRow> audit(Backend& backend, const Plan& plan, const AuditSettings& settings,
                            const Instruments::Progress& progress);

struct DeviceAudit {
  DeviceInfo device;
  std::vector<AuditRow> rows;
};

// The same on the GPU that `load` names, in its KV mode, and of only its forced kernels if it has any.
DeviceAudit audit_device(const LoadSettings& load, Plan plan, const std::vector<uint32_t>& batch_sizes,
                         const MessageSink& note, const Instruments::Progress& progress);

}  // namespace ridge
