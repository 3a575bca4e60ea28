#pragma once

// A weight type's row of the table, packed into the word by which kernels know it.

#include "format/packing_table.h"

namespace ridge::gpu {

// Types that are decoded alike have the same, and share pipelines.
constexpr uint32_t shader_type(WeightType type) {
  constexpr uint32_t kFloats = 6;
  if (is_float(type)) return kFloats + (type == WeightType::F32 ? 0 : type == WeightType::F16 ? 8 : 16);
  const Packing packing = packing_of(type);
  uint32_t word = 0;
  uint32_t used = 0;
  const auto put = [&](auto value, uint32_t bits) {
    word |= static_cast<uint32_t>(value) << used;
    used += bits;
  };
  put(packing.coding, 3);
  put(packing.words, 4);
  put(std::bit_width(packing.centre), 3);
  put(packing.index_bits, 2);
  put(packing.even_signs, 1);
  put(packing.groups == 2, 1);
  put(packing.multiple_bits, 4);
  put(packing.multiples, 2);
  put(packing.halvings, 2);
  put(packing.has_minimum, 1);
  put(packing.factor_size / 2, 2);
  put(std::countr_zero(packing.factor_runs), 2);
  put(has_header(packing) ? 0 : packing.stored_extra_bits(), 5);
  return word;
}

}  // namespace ridge::gpu
