#pragma once

// Expands one head's share of a page of a quantised cache to f16, for all the queries of a tile. Keys lie as
// [unit][token] and values as [token][unit], in the units of backend/host/kv_rows.h.

#include "backend/cpu/kernels/vectors.h"
#include "graph/kv_modes.h"

HWY_BEFORE_NAMESPACE();
namespace ridge::cpu::HWY_NAMESPACE {

inline constexpr hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> kHalves;
inline constexpr hn::Rebind<uint16_t, hn::ScalableTag<float>> kUnits;

HWY_INLINE void store_as_halves(Floats values, uint16_t* halves) {
  hn::StoreU(hn::BitCast(kUnits, hn::DemoteTo(kHalves, values)), kUnits, halves);
}

// One unit of as many keys as a vector has lanes.
HWY_INLINE Ints load_units(const uint16_t* keys, uint32_t unit) {
  return hn::PromoteTo(kI32, hn::LoadU(kUnits, keys + unit * kPageTokens));
}

inline void expand_byte_keys(const uint16_t* keys, uint32_t size, uint16_t* halves) {
  for (uint32_t run = 0; run < size / kScaleRun; ++run) {
    const Floats scale = load_halves(kF32, keys + (size / 2 + run) * kPageTokens);
    for (uint32_t i = run * kScaleRun; i < (run + 1) * kScaleRun; i += 2) {
      const Ints pair = load_units(keys, i / 2);
      const Floats first = hn::ConvertTo(kF32, hn::ShiftRight<24>(hn::ShiftLeft<24>(pair)));
      const Floats second = hn::ConvertTo(kF32, hn::ShiftRight<24>(hn::ShiftLeft<16>(pair)));
      store_as_halves(hn::Mul(first, scale), halves + i * kPageTokens);
      store_as_halves(hn::Mul(second, scale), halves + (i + 1) * kPageTokens);
    }
  }
}

// 16 codes fill kBits units.
template <uint32_t kBits>
void expand_level_keys(const uint16_t* keys, uint32_t size, float bend, uint16_t* halves) {
  const auto load_two = [keys](uint32_t unit) HWY_ATTR {
    return hn::Or(load_units(keys, unit), hn::ShiftLeft<16>(load_units(keys, unit + 1)));
  };
  const Floats scale = hn::BitCast(kF32, load_two(size * kBits / 16));
  const Floats bent = hn::Mul(scale, splat(bend));
  for (uint32_t first = 0; first < size; first += 16) {
    Ints units[kBits];
    RIDGE_UNROLL
    for (uint32_t i = 0; i < kBits; ++i) units[i] = load_two(first / 16 * kBits + i);
    RIDGE_UNROLL
    for (uint32_t i = 0; i < 16; ++i) {
      const Ints code =
          hn::And(hn::ShiftRightSame(units[i * kBits / 16], i * kBits % 16), hn::Set(kI32, (1 << kBits) - 1));
      const Floats x =
          hn::MulAdd(hn::ConvertTo(kF32, code), splat(2.0F / (1 << kBits)), splat(1.0F / (1 << kBits) - 1));
      store_as_halves(hn::Mul(x, hn::MulAdd(hn::Mul(x, x), bent, scale)), halves + (first + i) * kPageTokens);
    }
  }
}

// To [value][token].
inline void expand_keys(const KvModeInfo& mode, const uint16_t* keys, uint32_t size, uint16_t* halves) {
  for (uint32_t token = 0; token < kPageTokens; token += kLanes) {
    if (mode.key_bits == 8) expand_byte_keys(keys + token, size, halves + token);
    if (mode.key_bits == 4) expand_level_keys<4>(keys + token, size, mode.bend, halves + token);
    if (mode.key_bits == 3) expand_level_keys<3>(keys + token, size, mode.bend, halves + token);
    if (mode.key_bits == 2) expand_level_keys<2>(keys + token, size, mode.bend, halves + token);
  }
}

// To [token][value].
inline void expand_values(const uint16_t* values, uint32_t size, uint16_t* halves) {
  const hn::Rebind<int8_t, decltype(kI32)> bytes;
  const uint32_t runs = size / kScaleRun;
  for (uint32_t token = 0; token < kPageTokens; ++token, values += size / 2 + runs, halves += size) {
    for (uint32_t run = 0; run < runs; ++run) {
      const Floats scale = hn::PromoteTo(kF32, hn::BitCast(kHalves, hn::Set(kUnits, values[size / 2 + run])));
      RIDGE_UNROLL
      for (uint32_t lane = 0; lane < kScaleRun; lane += kLanes) {
        const uint32_t i = run * kScaleRun + lane;
        const Ints codes = hn::PromoteTo(kI32, hn::LoadU(bytes, reinterpret_cast<const int8_t*>(values) + i));
        store_as_halves(hn::Mul(hn::ConvertTo(kF32, codes), scale), halves + i);
      }
    }
  }
}

}  // namespace ridge::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
