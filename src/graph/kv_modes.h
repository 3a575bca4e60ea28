#pragma once

// How the cache holds a head's key and value. Except in f16:
//
//   A value is runs of 32 signed bytes, each run with an f16 scale of its largest magnitude / 127.
//   A key is first rotated: multiplied by fixed signs, then by a Hadamard matrix. Queries are rotated alike, which
//   keeps their products and spreads an outlier over the head. q8 then stores it like a value. The asym modes
//   store each number as the code of the nearest level, and one f32 that gives the levels the key's own length.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "graph/plan.h"

namespace ridge {

inline constexpr uint32_t kScaleRun = 32;

struct KvModeInfo {
  KvMode mode;
  std::string_view name;
  uint32_t key_bits;
  // Levels lie on a cubic, which a kernel evaluates faster than it could read a table. On normal numbers its squared
  // error is within 2% of the best table's.
  float bend = 0;
  float reach = 0;  // a level of 1 stands for this many times the key's root mean square

  bool has_levels() const { return key_bits < 8; }
  float level(uint32_t code) const;

  uint32_t key_bytes(uint32_t head_size) const;
  uint32_t value_bytes(uint32_t head_size) const;
};

// From the finest to the coarsest.
std::span<const KvModeInfo> kv_modes();
const KvModeInfo& info(KvMode mode);

// The Hadamard matrix covers runs of this many of a head's numbers.
uint32_t rotation_run(uint32_t head_size);
// The signs, divided by the root of the run.
std::vector<float> rotation_factors(uint32_t head_size);

bool allows_kv_mode(const Plan& plan, KvMode mode);
// Throws InputError unless the plan allows it.
Plan with_kv_mode(Plan plan, KvMode mode);
KvMode kv_mode_of(const Plan& plan);

// Sets SparseAttention::resident_tokens. Throws InputError if the plan has no such op.
Plan with_resident_kv(Plan plan, uint32_t tokens);

}  // namespace ridge
