#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "graph/backend.h"

namespace ridge {

// A size that the memory plan may lower unless it is required.
struct Wish {
  uint32_t size = 0;
  bool required = false;
};

// What a caller wants of a program.
struct Workload {
  Wish context;  // tokens of one sequence
  Wish rows;     // of a batch, and so of a prefill chunk; default_rows if 0
  uint32_t sequences = 1;
  uint32_t snapshots = 0;  // each a prefix of a live sequence
  uint32_t outputs = 1;
  uint32_t verified_rows = 0;  // for speculation
  // The sequences share one pool with a cache. It holds one whole context, and `cache_bytes` more; without that figure,
  // a quarter of the memory that is left.
  bool shares_pages = false;
  std::optional<uint64_t> cache_bytes;
  std::optional<Precision> precision;  // default_precision if absent
  std::map<std::string, std::string, std::less<>> forced_variants;
  std::map<uint32_t, std::vector<VariantChoice>> chosen_variants;
  std::optional<uint64_t> memory_limit;  // lowers what the device has free
  OffloadOptions offload;
};

uint32_t default_context(uint32_t trained_context);
uint32_t default_rows(DeviceKind device);

// Rounding activations to 8 bits would be the largest error of a model with finer weights than that.
Precision default_precision(const Plan& plan);

// The most of the workload that fits the device. Allocates nothing; a misfit is an InputError that gives the sizes.
LoadOptions plan_memory(const Backend& backend, const Plan& plan, const Workload& workload);

}  // namespace ridge
