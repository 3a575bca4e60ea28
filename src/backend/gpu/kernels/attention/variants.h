#pragma once

// What describes a variant of attention, and the limits that the scratch buffers set for all of them.

#include "backend/gpu/kernels/common/variant_choice.h"
#include "base/arithmetic.h"

namespace ridge::gpu {

inline constexpr uint32_t kMostQueryRows = 128;  // of a workgroup
inline constexpr uint32_t kMostRowLanes = 8;     // threads that share a row's softmax

// A larger head is stored and staged in slabs of this size.
inline constexpr uint32_t kLargestSlab = 256;

inline uint32_t slabs(const Attention& op) { return ceil_div(op.head_size, kLargestSlab); }

struct AttentionVariant : Variant {
  std::string_view shader;
  uint32_t rows = 0;   // of queries in a workgroup
  uint32_t parts = 1;  // subgroups that share those rows, each taking a part of the head
  uint32_t threads = 0;
  bool compact = false;  // see params::Flash
};

}  // namespace ridge::gpu
